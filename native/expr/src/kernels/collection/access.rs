//! Functions that read part of a struct, array or map: a field, an element, the keys or values, or
//! the size.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bellows_plan::{DataType, Value};
use bellows_vector::nested::{Lists, Part, collect_slots, field, pack_structs};
use bellows_vector::{Batch, StringArena, primitive};

use super::find::Finder;
use super::{concat_columns, unpack_arrays};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::gathered;
use crate::vector::{KernelOutput, any_null};

pub const FUNCTIONS: &[Descriptor] = &[
    function("bytes_of", bytes_of),
    function("element_at", |signature| array_item(signature, true)),
    function("element_at", map_value),
    function("element_at", array_item_or_default),
    function("get_array_item", |signature| array_item(signature, false)),
    function("get_array_struct_fields", array_struct_fields),
    function("get_map_value", map_value),
    function("get_struct_field", struct_field),
    function("map_entries", map_entries),
    function("map_keys", |signature| map_keys_or_values(signature, 0)),
    function("map_values", |signature| map_keys_or_values(signature, 1)),
    function("only_field", only_field),
    function("size", size),
];

/// Returns the bytes that store a nested or opaque value. They serve as a sort key where the order
/// only has to be deterministic.
fn bytes_of(signature: &Signature) -> Option<Function> {
    let ([from], DataType::Binary) = (signature.args, signature.result) else { return None };
    (!from.is_flat()).then(|| Function::new(|args, _| args[0].array.clone().into()))
}

/// Returns the field types of `structure` and the ordinal in the call's second argument, if that
/// field has the type `result`.
fn resolve_field(
    signature: &Signature,
    structure: &DataType,
    result: &DataType,
) -> Option<(Vec<DataType>, usize)> {
    let (DataType::Struct(fields), index) = (structure, signature.literal_integer(1)? as usize)
    else {
        return None;
    };
    (fields.get(index)? == result).then(|| (fields.to_vec(), index))
}

fn struct_field(signature: &Signature) -> Option<Function> {
    let (fields, index) = resolve_field(signature, signature.args.first()?, signature.result)?;
    Some(Function::new(move |args, _| field(&args[0].array, &fields, index).into()))
}

/// Reads the array out of the aggregation buffer of `collect_list`, which is a row with one field.
fn only_field(signature: &Signature) -> Option<Function> {
    let fields = [signature.result.clone()];
    (*signature.args == [DataType::Binary])
        .then(|| Function::new(move |args, _| field(&args[0].array, &fields, 0).into()))
}

fn array_struct_fields(signature: &Signature) -> Option<Function> {
    let element = signature.args.first()?.element()?.clone();
    let (fields, index) = resolve_field(signature, &element, signature.result.element()?)?;
    Some(Function::new(move |args, rows| {
        let lists = unpack_arrays(&args[0], &element, rows);
        lists.with(field(&lists.elements, &fields, index)).pack(&fields[index]).into()
    }))
}

/// The size of null is -1 under Spark's `legacySizeOfNull`. The plugin sends ANSI mode when the
/// size should be null instead.
fn size(signature: &Signature) -> Option<Function> {
    let ([input @ (DataType::Array(_) | DataType::Map(_))], DataType::Int) =
        (signature.args, signature.result)
    else {
        return None;
    };
    let (is_map, keeps_null) = (input.element().is_none(), signature.is_ansi());
    let element_type = input.children()[0].clone();
    Some(Function::new(move |args, rows| {
        let sizes: Vec<i32> = if let Some(lists) = Lists::at_hand(&args[0].array) {
            let size = |row| if args[0].is_valid(row) { lists.range(row).len() as i32 } else { -1 };
            (0..rows).map(size).collect()
        } else {
            let part = Part::of(&args[0].array);
            let array =
                |row| part(row).map(|part| if is_map { part.keys_and_values()[0] } else { part });
            (0..rows)
                .map(|row| array(row).map_or(-1, |array| array.elements(&element_type).len as i32))
                .collect()
        };
        primitive(sizes, args[0].nulls(rows).filter(|_| keeps_null)).into()
    }))
}

/// Converts an index to an offset in an array, or to `Some(None)` if it is out of range.
///
/// `element_at` is one-based, and counts from the end if the index is negative. Spark's
/// `element_at` always throws on the indices 0 and `i32::MIN`, so those return `None`.
fn resolve_index(index: i32, length: usize, is_one_based: bool) -> Option<Option<usize>> {
    let index = match (is_one_based, i64::from(index)) {
        (false, index) => index,
        (true, 0 | -0x8000_0000) => return None,
        (true, index @ ..0) => length as i64 + index,
        (true, index) => index - 1,
    };
    Some(usize::try_from(index).ok().filter(|&index| index < length))
}

/// Whether the index of `element_at` can be one on which Spark always throws.
fn index_may_be_invalid(signature: &Signature) -> bool {
    signature.literal_integer(1).is_none_or(|index| resolve_index(index as i32, 0, true).is_none())
}

/// Binds `element_at` on an array if `is_one_based`, and `array[index]` otherwise.
fn array_item(signature: &Signature, is_one_based: bool) -> Option<Function> {
    let element = signature.result.clone();
    signature.require_types(
        &[DataType::Array(element.clone().into()), DataType::Int],
        element.clone(),
    )?;
    let is_ansi = signature.is_ansi();
    let function = Function::new(move |args, rows| {
        let index = args[1].reader::<i32>();
        // An invalid index always fails, and an index out of range fails only in ANSI mode.
        let position = |row, length| {
            resolve_index(index(row), length, is_one_based)
                .filter(|position| !is_ansi || position.is_some())
        };
        if let Some(lists) = Lists::at_hand(&args[0].array) {
            return gathered(&lists.elements, rows, any_null(args, rows), |row| {
                let range = lists.range(args[0].index(row));
                Some(position(row, range.len())?.map(|position| range.start + position))
            });
        }
        let (part, mut failed) = (Part::of(&args[0].array), vec![false; rows]);
        let slots = (0..rows).map(|row| {
            let slots =
                part(args[0].index(row)).filter(|_| args[1].is_valid(row))?.elements(&element);
            let position = position(row, slots.len);
            failed[row] = position.is_none();
            Some((slots, position??))
        });
        let array = collect_slots(&args[0].array, element.physical(), slots);
        KernelOutput { array, failed: failed.contains(&true).then(|| failed.into()) }
    });
    Some(
        function
            .deferring()
            .spark_throws_if(is_ansi || (is_one_based && index_may_be_invalid(signature))),
    )
}

/// Binds `element_at` with a third argument, the result for an index that is out of range. Spark
/// rewrites `split_part` to this.
fn array_item_or_default(signature: &Signature) -> Option<Function> {
    let element = signature.result.clone();
    signature.require_types(
        &[DataType::Array(element.clone().into()), DataType::Int, element.clone()],
        element.clone(),
    )?;
    signature.literals[2].filter(|default| **default != Value::Null && !signature.is_ansi())?;
    let function = Function::new(move |args, rows| {
        let (lists, index) = (unpack_arrays(&args[0], &element, rows), args[1].reader::<i32>());
        // The default is a constant, so it becomes the last element of `source`.
        let (source, _) = concat_columns([&lists.elements, &args[2].array].into_iter());
        gathered(&source, rows, any_null(args, rows), |row| {
            let range = lists.range(row);
            Some(Some(
                resolve_index(index(row), range.len(), true)?
                    .map_or(source.len() - 1, |offset| range.start + offset),
            ))
        })
    });
    Some(function.deferring().spark_throws_if(index_may_be_invalid(signature)))
}

fn map_value(signature: &Signature) -> Option<Function> {
    let [DataType::Map(entry), key] = signature.args else { return None };
    // A map's `entry` is its key type and then its value type.
    (entry[0] == *key && key.is_ordered() && entry[1] == *signature.result).then_some(())?;
    let (entry, finder) = (entry.clone(), Finder::in_maps(key));
    Some(Function::new(move |args, rows| {
        let (maps, found) = (&args[0], finder.first_equal(&args[0], &args[1], rows));
        if Lists::at_hand(&maps.array).is_some() {
            let values = Lists::of_maps(&maps.array, 1, &entry[1]);
            let position = |row: usize| {
                Some(found[row].map(|index| values.range(maps.index(row)).start + index))
            };
            return gathered(&values.elements, rows, None, position);
        }
        let part = Part::of(&maps.array);
        let slots = found.into_iter().enumerate().map(|(row, index)| {
            Some((part(maps.index(row))?.keys_and_values()[1].elements(&entry[1]), index?))
        });
        collect_slots(&maps.array, entry[1].physical(), slots).into()
    }))
}

/// Binds `map_keys` (`side` is 0) or `map_values` (1). A map stores both as arrays, so the result
/// points into the map's bytes.
fn map_keys_or_values(signature: &Signature, side: usize) -> Option<Function> {
    let [DataType::Map(entry)] = signature.args else { return None };
    (*signature.result.element()? == entry[side]).then_some(())?;
    Some(Function::new(move |args, rows| {
        let part = Part::of(&args[0].array);
        let views =
            (0..rows).map(|row| part(row).map_or(0, |map| map.keys_and_values()[side].view()));
        let buffers = args[0].array.as_binary_view().data_buffers().clone();
        StringArena::array(views.collect(), buffers, args[0].nulls(rows)).into()
    }))
}

fn map_entries(signature: &Signature) -> Option<Function> {
    let ([DataType::Map(entry)], element @ DataType::Struct(fields)) =
        (signature.args, signature.result.element()?)
    else {
        return None;
    };
    (entry[..] == fields[..] && super::create::can_pack(fields)).then_some(())?;
    let element = element.clone();
    Some(Function::new(move |args, _| {
        let [keys, values] =
            [0, 1].map(|side| Lists::of_maps(&args[0].array, side, &element.children()[side]));
        let columns: Vec<ArrayRef> = vec![keys.elements.clone(), values.elements];
        let entries =
            pack_structs(&Batch { rows: keys.elements.len(), columns }, element.children(), None);
        keys.with(entries).pack(&element).into()
    }))
}
