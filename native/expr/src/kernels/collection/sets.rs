//! Set operations on arrays. Null counts as an ordinary value, and a result keeps the first
//! occurrence of each value, in order.

use bellows_plan::DataType;
use bellows_vector::gather;
use bellows_vector::nested::Lists;
use hashbrown::HashSet;

use super::{
    Key, concat_columns, equality_is_identity, short_integer_arrays, unpack_arrays, with_keys,
};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::booleans;
use crate::vector::any_null;

pub const FUNCTIONS: &[Descriptor] = &[
    function("array_distinct", |signature| set_operation(signature, 1, Keep::All)),
    function("array_except", |signature| set_operation(signature, 2, Keep::NotInSecond)),
    function("array_intersect", |signature| set_operation(signature, 2, Keep::InSecond)),
    function("array_union", |signature| set_operation(signature, 2, Keep::All)),
    function("arrays_overlap", overlap),
];

/// Which distinct elements a set operation returns.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    /// The elements of all the arrays.
    All,
    /// The first array's elements that are in the second.
    InSecond,
    /// The first array's elements that are not in the second.
    NotInSecond,
}

/// Binds a set operation on `count` arrays.
fn set_operation(signature: &Signature, count: usize, keep: Keep) -> Option<Function> {
    let element =
        signature.result.element().filter(|element| equality_is_identity(element))?.clone();
    signature.is_uniform(count).then_some(())?;
    Some(Function::new(move |args, rows| {
        let inputs: Vec<Lists> =
            args.iter().map(|arg| unpack_arrays(arg, &element, rows)).collect();
        if let [lists] = &inputs[..]
            && let Some(keys) = short_integer_arrays(lists, &element)
        {
            return distinct_by_comparing(lists, &keys).pack(&element).into();
        }
        let (source, starts) = concat_columns(inputs.iter().map(|input| &input.elements));
        let (starts, inputs) = (&starts, &inputs);
        let element_indices = |input: usize, row| {
            inputs[input].range(row).map(move |index| starts[input] as usize + index)
        };
        let picked = with_keys(&source, &element, |keys| {
            let mut seen = HashSet::new();
            Lists::from_indices(&source, rows, any_null(args, rows), |row, picks| {
                seen.clear();
                if keep != Keep::All {
                    seen.extend(element_indices(1, row).map(|index| &keys[index]));
                }
                let candidates = (0..if keep == Keep::All { count } else { 1 })
                    .flat_map(|input| element_indices(input, row));
                // For an intersection or a difference, `seen` starts as the second array. An
                // intersection removes each match from `seen`, and the other operations add each
                // new value to it. Either way, a value is selected only once.
                let selected = candidates.filter(|&index| {
                    if keep == Keep::InSecond {
                        seen.remove(&keys[index])
                    } else {
                        seen.insert(&keys[index])
                    }
                });
                picks.extend(selected.map(|index| index as i32));
            })
        });
        picked.pack(&element).into()
    }))
}

/// Keeps each element of a short array that equals no earlier element.
fn distinct_by_comparing(lists: &Lists, keys: &[i64]) -> Lists {
    let (mut kept, mut count, mut starts) = (vec![0; keys.len()], 0, vec![0]);
    for range in (0..lists.rows()).map(|row| lists.range(row)) {
        for element in range.clone() {
            let earlier = keys[range.start..element].iter();
            kept[count] = element as u32;
            count +=
                usize::from(earlier.fold(true, |is_new, &key| is_new & (key != keys[element])));
        }
        starts.push(count as u32);
    }
    Lists { starts, nulls: lists.nulls.clone(), elements: gather(&lists.elements, &kept[..count]) }
}

/// Returns null if the arrays share no non-null element, neither is empty, and either has a null.
fn overlap(signature: &Signature) -> Option<Function> {
    let ([left, right], DataType::Boolean) = (signature.args, signature.result) else {
        return None;
    };
    let element =
        left.element().filter(|element| left == right && equality_is_identity(element))?.clone();
    Some(Function::new(move |args, rows| {
        let [left, right] = [0, 1].map(|arg| unpack_arrays(&args[arg], &element, rows));
        let (source, _) = concat_columns([&left.elements, &right.elements].into_iter());
        with_keys(&source, &element, |keys| {
            let mut seen: HashSet<&Key> = HashSet::new();
            booleans(rows, any_null(args, rows), |row| {
                let (left, right) =
                    (&keys[left.range(row)], &keys[left.elements.len()..][right.range(row)]);
                seen.clear();
                seen.extend(left);
                let is_found = right.iter().any(|key| *key != Key::Null && seen.contains(key));
                let has_null = left.contains(&Key::Null) || right.contains(&Key::Null);
                Some(
                    (is_found || left.is_empty() || right.is_empty() || !has_null)
                        .then_some(is_found),
                )
            })
        })
    }))
}
