//! Functions that search and rearrange arrays.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_plan::{DataType, Value};
use bellows_vector::nested::{Lists, Part};

use super::find::Finder;
use super::{
    Key, MAX_SHORT_ARRAY, as_indices, concat_columns, equal_elements, equality_is_identity,
    pick_arrays, short_integer_arrays, unpack_arrays, with_keys,
};
use crate::descriptor::{Descriptor, function};
use crate::function::{ArgEvaluation, Function, Signature};
use crate::kernels::string::bytes_reader;
use crate::rowwise::{WRITTEN, booleans, bytes, gathered, numbers};
use crate::vector::{KernelOutput, any_null};

pub const FUNCTIONS: &[Descriptor] = &[
    function("array_contains", contains),
    function("array_insert", insert),
    function("array_join", join),
    function("array_max", |signature| max_or_min(signature, true)),
    function("array_min", |signature| max_or_min(signature, false)),
    function("array_position", position),
    function("array_remove", remove),
    function("concat", concat),
    function("flatten", flatten),
    function("reverse", reverse),
    function("slice", slice),
    function("sort_array", sort),
];

/// Checks the types of a function that looks for a value in an array, and returns the element type.
fn searched_element_type(signature: &Signature, result: &DataType) -> Option<DataType> {
    let [array, value] = signature.args else { return None };
    (array.element()? == value && value.is_ordered() && signature.result == result)
        .then(|| value.clone())
}

/// Returns null if no element matches and the array has a null element.
fn contains(signature: &Signature) -> Option<Function> {
    let element = searched_element_type(signature, &DataType::Boolean)?;
    let finder = Finder::in_arrays(&element);
    Some(Function::new(move |args, rows| {
        let found = finder.first_equal(&args[0], &args[1], rows);
        let has_null = |index| match Lists::at_hand(&args[0].array) {
            Some(lists) => lists.range(index).any(|element| lists.elements.is_null(element)),
            None => Part::of(&args[0].array)(index)
                .is_some_and(|array| array.elements(&element).has_null()),
        };
        let may_have_null =
            Lists::at_hand(&args[0].array).is_none_or(|lists| lists.elements.null_count() > 0);
        let constant_has_null = args[0].constant.then(|| has_null(0));
        booleans(rows, any_null(args, rows), |row| {
            let is_found = found[row].is_some();
            Some(
                (is_found || !constant_has_null.unwrap_or_else(|| may_have_null && has_null(row)))
                    .then_some(is_found),
            )
        })
    }))
}

fn position(signature: &Signature) -> Option<Function> {
    let finder = Finder::in_arrays(&searched_element_type(signature, &DataType::Long)?);
    Some(Function::new(move |args, rows| {
        let found = finder.first_equal(&args[0], &args[1], rows);
        numbers(rows, any_null(args, rows), |row| {
            Some(found[row].map_or(0, |index| index as i64 + 1))
        })
    }))
}

fn remove(signature: &Signature) -> Option<Function> {
    let element = searched_element_type(signature, signature.args.first()?)?;
    Some(Function::new(move |args, rows| {
        let lists = unpack_arrays(&args[0], &element, rows);
        let matches = equal_elements(&lists, &element, &args[1]);
        pick_arrays(&lists.elements, &element, (rows, any_null(args, rows)), |row, picks| {
            picks.extend(
                as_indices(lists.range(row)).filter(|&index| !matches.value(index as usize)),
            );
            Some(())
        })
    }))
}

/// Binds `array_max` or `array_min`. Skips nulls, and keeps the first of equal values.
fn max_or_min(signature: &Signature, greatest: bool) -> Option<Function> {
    let element = signature.result.clone();
    (*signature.args == [DataType::Array(element.clone().into())] && element.is_ordered())
        .then_some(())?;
    Some(Function::new(move |args, rows| {
        let lists = unpack_arrays(&args[0], &element, rows);
        with_keys(&lists.elements, &element, |keys| {
            gathered(&lists.elements, rows, lists.nulls.clone(), |row| {
                let present = lists.range(row).filter(|&index| keys[index] != Key::Null);
                // `max_by_key` keeps the last of equal values, so it searches in reverse.
                Some(if greatest {
                    present.rev().max_by_key(|&index| keys[index])
                } else {
                    present.min_by_key(|&index| keys[index])
                })
            })
        })
    }))
}

/// Checks that a function takes an array followed by arguments of the types `more`, and returns the
/// same array type. Returns the element type.
fn rearranged_element_type(signature: &Signature, more: &[DataType]) -> Option<DataType> {
    (signature.args.split_first()? == (signature.result, more))
        .then_some(signature.result.element()?.clone())
}

fn sort(signature: &Signature) -> Option<Function> {
    let element =
        rearranged_element_type(signature, &[DataType::Boolean]).filter(equality_is_identity)?;
    let &Value::Boolean(ascending) = signature.literals[1]? else { return None };
    Some(Function::new(move |args, rows| {
        let lists = unpack_arrays(&args[0], &element, rows);
        if let Some(keys) = short_integer_arrays(&lists, &element) {
            let order = order_by_counting(&lists, keys, ascending);
            return lists
                .with(bellows_vector::gather(&lists.elements, &order))
                .pack(&element)
                .into();
        }
        with_keys(&lists.elements, &element, |keys| {
            pick_arrays(&lists.elements, &element, (rows, lists.nulls.clone()), |row, picks| {
                let start = picks.len();
                picks.extend(as_indices(lists.range(row)));
                picks[start..].sort_unstable_by_key(|&index| &keys[index as usize]);
                if !ascending {
                    picks[start..].reverse();
                }
                Some(())
            })
        })
    }))
}

/// Returns the elements of short arrays in sorted order. An element's position is the number of
/// elements that go before it.
fn order_by_counting(lists: &Lists, mut keys: Vec<i64>, ascending: bool) -> Vec<u32> {
    if !ascending {
        keys.iter_mut().for_each(|key| *key = !*key);
    }
    let mut order = vec![0; keys.len()];
    for range in (0..lists.rows()).map(|row| lists.range(row)) {
        let (array, mut positions) = (&keys[range.clone()], [0; MAX_SHORT_ARRAY]);
        for later in 1..array.len().min(MAX_SHORT_ARRAY) {
            for earlier in 0..later {
                let is_inverted = array[later] < array[earlier];
                positions[earlier] += u8::from(is_inverted);
                positions[later] += u8::from(!is_inverted);
            }
        }
        for (element, position) in range.clone().zip(positions) {
            order[range.start + usize::from(position)] = element as u32;
        }
    }
    order
}

fn reverse(signature: &Signature) -> Option<Function> {
    let element = rearranged_element_type(signature, &[])?;
    Some(Function::new(move |args, rows| {
        let lists = unpack_arrays(&args[0], &element, rows);
        let reversed = |row, picks: &mut Vec<i32>| picks.extend(as_indices(lists.range(row)).rev());
        Lists::from_indices(&lists.elements, rows, lists.nulls.clone(), reversed)
            .pack(&element)
            .into()
    }))
}

/// The start is one-based, and counts from the end if it is negative. A row with a start of 0 or a
/// negative length is deferred, because Spark throws on it.
fn slice(signature: &Signature) -> Option<Function> {
    let element = rearranged_element_type(signature, &[DataType::Int, DataType::Int])?;
    let function = Function::new(move |args, rows| {
        let (part, nulls) = (Part::of(&args[0].array), any_null(args, rows));
        let (start, count) = (args[1].reader::<i32>(), args[2].reader::<i32>());
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let fails = |row| is_valid(row) && (start(row) == 0 || count(row) < 0);
        let ranges = (0..rows).map(|row| {
            let slots = part(args[0].index(row))
                .filter(|_| is_valid(row) && !fails(row))?
                .elements(&element);
            let first = match start(row) {
                start @ ..0 => slots.len.checked_sub(start.unsigned_abs() as usize)?,
                start => slots.len.min(start as usize - 1),
            };
            Some((slots, first..slots.len.min(first + count(row) as usize)))
        });
        KernelOutput {
            array: Lists::of_ranges(&args[0].array, &element, ranges, nulls.clone()).pack(&element),
            failed: Some(BooleanBuffer::collect_bool(rows, fails)),
        }
    });
    Some(function.deferring())
}

/// Binds `array_insert(array, position, item)`. A position outside the array is deferred, because
/// Spark then pads the array with nulls.
fn insert(signature: &Signature) -> Option<Function> {
    let element =
        rearranged_element_type(signature, &[DataType::Int, signature.result.element()?.clone()])?;
    let function = Function::evaluating(ArgEvaluation::All, move |args, rows| {
        let (lists, position) = (unpack_arrays(&args[0], &element, rows), args[1].reader::<i32>());
        let (source, starts) = concat_columns([&lists.elements, &args[2].array].into_iter());
        pick_arrays(&source, &element, (rows, any_null(&args[..2], rows)), |row, picks| {
            let existing = as_indices(lists.range(row));
            let offset = if position(row) < 0 {
                existing.len() as i32 + 1 + position(row)
            } else {
                position(row) - 1
            };
            let split =
                (0..=existing.len() as i32).contains(&offset).then(|| existing.start + offset)?;
            picks.extend(
                (existing.start..split)
                    .chain([starts[1] + args[2].index(row) as i32])
                    .chain(split..existing.end),
            );
            Some(())
        })
    });
    // Positions 1 and -1 prepend and append, so they are never outside the array.
    Some(
        function.deferring().spark_throws_if(!matches!(signature.literal_integer(1), Some(1 | -1))),
    )
}

/// Concatenates the inputs' arrays row by row.
pub fn concat_lists(inputs: &[Lists], nulls: Option<NullBuffer>) -> Lists {
    let (source, starts) = concat_columns(inputs.iter().map(|input| &input.elements));
    Lists::from_indices(&source, inputs[0].rows(), nulls, |row, picks| {
        for (input, start) in inputs.iter().zip(&starts) {
            picks.extend(as_indices(input.range(row)).map(|index| start + index));
        }
    })
}

fn concat(signature: &Signature) -> Option<Function> {
    let element = signature
        .result
        .element()
        .filter(|_| signature.is_uniform(signature.args.len().max(1)))?
        .clone();
    Some(Function::new(move |args, rows| {
        let inputs: Vec<Lists> =
            args.iter().map(|arg| unpack_arrays(arg, &element, rows)).collect();
        concat_lists(&inputs, any_null(args, rows)).pack(&element).into()
    }))
}

/// Returns null if any inner array is null.
fn flatten(signature: &Signature) -> Option<Function> {
    let (array, element) = (signature.result.clone(), signature.result.element()?.clone());
    (*signature.args == [DataType::Array(array.clone().into())]).then_some(())?;
    Some(Function::new(move |args, rows| {
        let outer = unpack_arrays(&args[0], &array, rows);
        let inner = Lists::of_arrays(&outer.elements, &element);
        let has_no_null = |row| {
            args[0].is_valid(row) && outer.range(row).all(|index| outer.elements.is_valid(index))
        };
        // The inner arrays' elements are already consecutive, so only the rows' offsets change.
        let starts = outer.starts.iter().map(|&start| inner.starts[start as usize]).collect();
        Lists { starts, nulls: Some((0..rows).map(has_no_null).collect()), ..inner }
            .pack(&element)
            .into()
    }))
}

/// Skips null elements, unless a third argument gives a replacement for them.
fn join(signature: &Signature) -> Option<Function> {
    let types = [DataType::Array(DataType::String.into()), DataType::String, DataType::String];
    (signature.has_types(&types, DataType::String)
        || signature.has_types(&types[..2], DataType::String))
    .then_some(())?;
    let function = Function::new(|args, rows| {
        let (lists, separator) =
            (unpack_arrays(&args[0], &DataType::String, rows), bytes_reader(&args[1]));
        let (items, null_replacement) =
            (lists.elements.as_binary_view(), args.get(2).map(bytes_reader));
        bytes(rows, any_null(args, rows), |row, out| {
            let item = |index| {
                items
                    .is_valid(index)
                    .then(|| items.value(index))
                    .or(null_replacement.as_ref().map(|read| read(row)))
            };
            crate::kernels::string::rewrite::append_joined(
                lists.range(row).filter_map(item),
                separator(row),
                out,
            );
            WRITTEN
        })
    });
    Some(function.deferring().spark_throws_if(false))
}
