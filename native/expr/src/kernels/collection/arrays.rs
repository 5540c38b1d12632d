//! Searches and rearranges arrays.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_plan::{DataType, Value};
use bellows_vector::nested::{Lists, Part};

use super::find::Finder;
use super::{Key, indices, is_exact, joined, lists, matching, picking, with_keys};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Reach, Signature};
use crate::kernels::string::reader;
use crate::rowwise::{WRITTEN, bytes, numbers, picks, truths};
use crate::vector::{Computed, any_null};

pub const FUNCTIONS: &[Descriptor] = &[
    function("array_contains", contains),
    function("array_insert", insert),
    function("array_join", join),
    function("array_max", |signature| extreme(signature, true)),
    function("array_min", |signature| extreme(signature, false)),
    function("array_position", position),
    function("array_remove", remove),
    function("concat", concat),
    function("flatten", flatten),
    function("reverse", reverse),
    function("slice", slice),
    function("sort_array", sort),
];

/// The element's type, for a function of an array and a value to look for in it.
fn sought(signature: &Signature, result: &DataType) -> Option<DataType> {
    let [array, value] = signature.args else { return None };
    (array.element()? == value && value.is_ordered() && signature.result == result)
        .then(|| value.clone())
}

/// Null if there is no match but a null element.
fn contains(signature: &Signature) -> Option<Function> {
    let element = sought(signature, &DataType::Boolean)?;
    let finder = Finder::in_arrays(&element);
    Some(Function::new(move |args, rows| {
        let found = finder.first_equal(&args[0], &args[1], rows);
        let part = Part::of(&args[0].array);
        let has_null = |at| part(at).is_some_and(|array| array.elements(&element).has_null());
        let of_constant = args[0].constant.then(|| has_null(0));
        truths(rows, any_null(args, rows), |row| {
            let is_found = found[row].is_some();
            Some((is_found || !of_constant.unwrap_or_else(|| has_null(row))).then_some(is_found))
        })
    }))
}

fn position(signature: &Signature) -> Option<Function> {
    let finder = Finder::in_arrays(&sought(signature, &DataType::Long)?);
    Some(Function::new(move |args, rows| {
        let found = finder.first_equal(&args[0], &args[1], rows);
        numbers(rows, any_null(args, rows), |row| Some(found[row].map_or(0, |at| at as i64 + 1)))
    }))
}

fn remove(signature: &Signature) -> Option<Function> {
    let element = sought(signature, signature.args.first()?)?;
    Some(Function::new(move |args, rows| {
        let lists = lists(&args[0], &element, rows);
        let matches = matching(&lists, &element, &args[1]);
        picking(&lists.elements, &element, (rows, any_null(args, rows)), |row, picks| {
            picks.extend(indices(lists.range(row)).filter(|&at| !matches.value(at as usize)));
            Some(())
        })
    }))
}

/// Skips nulls, and keeps the first of equal values.
fn extreme(signature: &Signature, greatest: bool) -> Option<Function> {
    let element = signature.result.clone();
    (*signature.args == [DataType::Array(element.clone().into())] && element.is_ordered())
        .then_some(())?;
    Some(Function::new(move |args, rows| {
        let lists = lists(&args[0], &element, rows);
        with_keys(&lists.elements, &element, |keys| {
            picks(&lists.elements, rows, lists.nulls.clone(), |row| {
                let present = lists.range(row).filter(|&at| keys[at] != Key::Null);
                Some(if greatest {
                    present.rev().max_by_key(|&at| keys[at])
                } else {
                    present.min_by_key(|&at| keys[at])
                })
            })
        })
    }))
}

/// The element's type, for a function from an array and some more arguments to an array like it.
fn rearranged(signature: &Signature, more: &[DataType]) -> Option<DataType> {
    (signature.args.split_first()? == (signature.result, more))
        .then_some(signature.result.element()?.clone())
}

fn sort(signature: &Signature) -> Option<Function> {
    let element = rearranged(signature, &[DataType::Boolean]).filter(is_exact)?;
    let &Value::Boolean(ascending) = signature.literals[1]? else { return None };
    Some(Function::new(move |args, rows| {
        let lists = lists(&args[0], &element, rows);
        with_keys(&lists.elements, &element, |keys| {
            picking(&lists.elements, &element, (rows, lists.nulls.clone()), |row, picks| {
                let start = picks.len();
                picks.extend(indices(lists.range(row)));
                picks[start..].sort_unstable_by_key(|&at| &keys[at as usize]);
                if !ascending {
                    picks[start..].reverse();
                }
                Some(())
            })
        })
    }))
}

fn reverse(signature: &Signature) -> Option<Function> {
    let element = rearranged(signature, &[])?;
    Some(Function::new(move |args, rows| {
        let lists = lists(&args[0], &element, rows);
        let reversed = |row, picks: &mut Vec<i32>| picks.extend(indices(lists.range(row)).rev());
        Lists::picked(&lists.elements, rows, lists.nulls.clone(), reversed).pack(&element).into()
    }))
}

fn slice(signature: &Signature) -> Option<Function> {
    let element = rearranged(signature, &[DataType::Int, DataType::Int])?;
    let function = Function::new(move |args, rows| {
        let (part, nulls) = (Part::of(&args[0].array), any_null(args, rows));
        let (start, count) = (args[1].at::<i32>(), args[2].at::<i32>());
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let fails = |row| is_valid(row) && (start(row) == 0 || count(row) < 0);
        let ranges = (0..rows).map(|row| {
            let all = part(args[0].index(row))
                .filter(|_| is_valid(row) && !fails(row))?
                .elements(&element);
            let first = match start(row) {
                start @ ..0 => all.len.checked_sub(start.unsigned_abs() as usize)?,
                start => all.len.min(start as usize - 1),
            };
            Some((all, first..all.len.min(first + count(row) as usize)))
        });
        Computed {
            array: Lists::of_ranges(&args[0].array, &element, ranges, nulls.clone()).pack(&element),
            failed: Some(BooleanBuffer::collect_bool(rows, fails)),
        }
    });
    Some(function.deferring(true))
}

/// A position outside the array, which pads it with nulls, is left to Spark.
fn insert(signature: &Signature) -> Option<Function> {
    let element = rearranged(signature, &[DataType::Int, signature.result.element()?.clone()])?;
    let function = Function::reaching(Reach::All, move |args, rows| {
        let (lists, position) = (lists(&args[0], &element, rows), args[1].at::<i32>());
        let (source, starts) = joined([&lists.elements, &args[2].array].into_iter());
        picking(&source, &element, (rows, any_null(&args[..2], rows)), |row, picks| {
            let all = indices(lists.range(row));
            let before = if position(row) < 0 {
                all.len() as i32 + 1 + position(row)
            } else {
                position(row) - 1
            };
            let cut = (0..=all.len() as i32).contains(&before).then(|| all.start + before)?;
            picks.extend(
                (all.start..cut).chain([starts[1] + args[2].index(row) as i32]).chain(cut..all.end),
            );
            Some(())
        })
    });
    Some(function.deferring(!matches!(signature.integer(1), Some(1 | -1))))
}

/// Each row's elements from all the inputs.
pub fn appended(inputs: &[Lists], nulls: Option<NullBuffer>) -> Lists {
    let (source, starts) = joined(inputs.iter().map(|input| &input.elements));
    Lists::picked(&source, inputs[0].rows(), nulls, |row, picks| {
        for (input, start) in inputs.iter().zip(&starts) {
            picks.extend(indices(input.range(row)).map(|at| start + at));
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
        let inputs: Vec<Lists> = args.iter().map(|arg| lists(arg, &element, rows)).collect();
        appended(&inputs, any_null(args, rows)).pack(&element).into()
    }))
}

/// Null if an inner array is.
fn flatten(signature: &Signature) -> Option<Function> {
    let (array, element) = (signature.result.clone(), signature.result.element()?.clone());
    (*signature.args == [DataType::Array(array.clone().into())]).then_some(())?;
    Some(Function::new(move |args, rows| {
        let outer = lists(&args[0], &array, rows);
        let inner = Lists::of_arrays(&outer.elements, &element);
        let is_whole =
            |row| args[0].is_valid(row) && outer.range(row).all(|at| outer.elements.is_valid(at));
        let starts = outer.starts.iter().map(|&start| inner.starts[start as usize]).collect();
        Lists { starts, nulls: Some((0..rows).map(is_whole).collect()), ..inner }
            .pack(&element)
            .into()
    }))
}

/// A null element is skipped, unless a third argument stands in for it.
fn join(signature: &Signature) -> Option<Function> {
    let types = [DataType::Array(DataType::String.into()), DataType::String, DataType::String];
    (signature.is(&types, DataType::String) || signature.is(&types[..2], DataType::String))
        .then_some(())?;
    let function = Function::new(|args, rows| {
        let (lists, separator) = (lists(&args[0], &DataType::String, rows), reader(&args[1]));
        let (items, stand_in) = (lists.elements.as_binary_view(), args.get(2).map(reader));
        bytes(rows, any_null(args, rows), |row, out| {
            let item = |at| {
                items
                    .is_valid(at)
                    .then(|| items.value(at))
                    .or(stand_in.as_ref().map(|read| read(row)))
            };
            crate::kernels::string::rewrite::separated(
                lists.range(row).filter_map(item),
                separator(row),
                out,
            );
            WRITTEN
        })
    });
    Some(function.deferring(false))
}
