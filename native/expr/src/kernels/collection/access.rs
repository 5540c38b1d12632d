//! Reads a field, an element or a size.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bellows_plan::{DataType, Value};
use bellows_vector::nested::{Lists, Part, collect_slots, field, pack_structs};
use bellows_vector::{Batch, Strings, primitive};

use super::find::Finder;
use super::{joined, lists};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::picks;
use crate::vector::{Computed, any_null};

pub const FUNCTIONS: &[Descriptor] = &[
    function("bytes_of", bytes_of),
    function("element_at", |signature| item(signature, true)),
    function("element_at", map_value),
    function("element_at", item_or_default),
    function("get_array_item", |signature| item(signature, false)),
    function("get_array_struct_fields", fields),
    function("get_map_value", map_value),
    function("get_struct_field", struct_field),
    function("map_entries", map_entries),
    function("map_keys", |signature| map_side(signature, 0)),
    function("map_values", |signature| map_side(signature, 1)),
    function("only_field", only_field),
    function("size", size),
];

/// For an order that only has to be the same each time.
fn bytes_of(signature: &Signature) -> Option<Function> {
    let ([from], DataType::Binary) = (signature.args, signature.result) else { return None };
    (!from.is_flat()).then(|| Function::new(|args, _| args[0].array.clone().into()))
}

/// The fields of `structure`, and the one that the second argument picks, if it is of type `result`.
fn picked_field(
    signature: &Signature,
    structure: &DataType,
    result: &DataType,
) -> Option<(Vec<DataType>, usize)> {
    let (DataType::Struct(fields), index) = (structure, signature.integer(1)? as usize) else {
        return None;
    };
    (fields.get(index)? == result).then(|| (fields.to_vec(), index))
}

fn struct_field(signature: &Signature) -> Option<Function> {
    let (fields, index) = picked_field(signature, signature.args.first()?, signature.result)?;
    Some(Function::new(move |args, _| field(&args[0].array, &fields, index).into()))
}

/// The array in the buffer of `collect_list`.
fn only_field(signature: &Signature) -> Option<Function> {
    let fields = [signature.result.clone()];
    (*signature.args == [DataType::Binary])
        .then(|| Function::new(move |args, _| field(&args[0].array, &fields, 0).into()))
}

fn fields(signature: &Signature) -> Option<Function> {
    let element = signature.args.first()?.element()?.clone();
    let (fields, index) = picked_field(signature, &element, signature.result.element()?)?;
    Some(Function::new(move |args, rows| {
        let lists = lists(&args[0], &element, rows);
        lists.with(field(&lists.elements, &fields, index)).pack(&fields[index]).into()
    }))
}

/// In legacy mode a null's size is -1.
fn size(signature: &Signature) -> Option<Function> {
    let ([input @ (DataType::Array(_) | DataType::Map(_))], DataType::Int) =
        (signature.args, signature.result)
    else {
        return None;
    };
    let (is_map, keeps_null) = (input.element().is_none(), signature.is_ansi());
    let first = input.children()[0].clone();
    Some(Function::new(move |args, rows| {
        let part = Part::of(&args[0].array);
        let array =
            |row| part(row).map(|part| if is_map { part.keys_and_values()[0] } else { part });
        let sizes =
            (0..rows).map(|row| array(row).map_or(-1, |array| array.elements(&first).len as i32));
        primitive(sizes.collect::<Vec<_>>(), args[0].nulls(rows).filter(|_| keeps_null)).into()
    }))
}

/// `element_at` counts from one or, if negative, from the end. `None` for zero, which always raises.
fn position(index: i32, length: usize, is_one_based: bool) -> Option<Option<usize>> {
    let index = match (is_one_based, i64::from(index)) {
        (false, index) => index,
        (true, 0 | -0x8000_0000) => return None,
        (true, index @ ..0) => length as i64 + index,
        (true, index) => index - 1,
    };
    Some(usize::try_from(index).ok().filter(|&index| index < length))
}

fn may_be_zero(signature: &Signature) -> bool {
    signature.integer(1).is_none_or(|index| position(index as i32, 0, true).is_none())
}

fn item(signature: &Signature, is_one_based: bool) -> Option<Function> {
    let element = signature.result.clone();
    signature.expect(&[DataType::Array(element.clone().into()), DataType::Int], element.clone())?;
    let is_ansi = signature.is_ansi();
    let function = Function::new(move |args, rows| {
        let (part, index, mut failed) =
            (Part::of(&args[0].array), args[1].at::<i32>(), vec![false; rows]);
        let slots = (0..rows).map(|row| {
            let slots =
                part(args[0].index(row)).filter(|_| args[1].is_valid(row))?.elements(&element);
            let position = position(index(row), slots.len, is_one_based);
            failed[row] = position.is_none_or(|position| is_ansi && position.is_none());
            Some((slots, position??))
        });
        let array = collect_slots(&args[0].array, element.physical(), slots);
        Computed { array, failed: failed.contains(&true).then(|| failed.into()) }
    });
    Some(function.deferring(is_ansi || (is_one_based && may_be_zero(signature))))
}

/// `split_part` gives a third argument for an index out of range.
fn item_or_default(signature: &Signature) -> Option<Function> {
    let element = signature.result.clone();
    signature.expect(
        &[DataType::Array(element.clone().into()), DataType::Int, element.clone()],
        element.clone(),
    )?;
    signature.literals[2].filter(|default| **default != Value::Null && !signature.is_ansi())?;
    let function = Function::new(move |args, rows| {
        let (lists, index) = (lists(&args[0], &element, rows), args[1].at::<i32>());
        let (source, _) = joined([&lists.elements, &args[2].array].into_iter());
        picks(&source, rows, any_null(args, rows), |row| {
            let range = lists.range(row);
            Some(Some(
                position(index(row), range.len(), true)?
                    .map_or(source.len() - 1, |at| range.start + at),
            ))
        })
    });
    Some(function.deferring(may_be_zero(signature)))
}

fn map_value(signature: &Signature) -> Option<Function> {
    let [DataType::Map(entry), key] = signature.args else { return None };
    (entry[0] == *key && key.is_ordered() && entry[1] == *signature.result).then_some(())?;
    let (entry, finder) = (entry.clone(), Finder::in_maps(key));
    Some(Function::new(move |args, rows| {
        let (maps, part) = (&args[0], Part::of(&args[0].array));
        let found = finder.first_equal(maps, &args[1], rows);
        let slots = found.into_iter().enumerate().map(|(row, index)| {
            Some((part(maps.index(row))?.keys_and_values()[1].elements(&entry[1]), index?))
        });
        collect_slots(&maps.array, entry[1].physical(), slots).into()
    }))
}

fn map_side(signature: &Signature, side: usize) -> Option<Function> {
    let [DataType::Map(entry)] = signature.args else { return None };
    (*signature.result.element()? == entry[side]).then_some(())?;
    Some(Function::new(move |args, rows| {
        let part = Part::of(&args[0].array);
        let views =
            (0..rows).map(|row| part(row).map_or(0, |map| map.keys_and_values()[side].view()));
        let buffers = args[0].array.as_binary_view().data_buffers().clone();
        Strings::array(views.collect(), buffers, args[0].nulls(rows)).into()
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
