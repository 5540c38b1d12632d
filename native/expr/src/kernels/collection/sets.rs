//! Treats arrays as sets, in which null is one more value. Results keep first occurrences in order.

use bellows_plan::DataType;
use bellows_vector::nested::Lists;
use hashbrown::HashSet;

use super::{Key, is_exact, joined, lists, with_keys};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::truths;
use crate::vector::any_null;

pub const FUNCTIONS: &[Descriptor] = &[
    function("array_distinct", |signature| combine(signature, 1, Keep::All)),
    function("array_except", |signature| combine(signature, 2, Keep::Absent)),
    function("array_intersect", |signature| combine(signature, 2, Keep::Present)),
    function("array_union", |signature| combine(signature, 2, Keep::All)),
    function("arrays_overlap", overlap),
];

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    All,
    /// The first array's elements that are in the second, or are not.
    Present,
    Absent,
}

fn combine(signature: &Signature, count: usize, keep: Keep) -> Option<Function> {
    let element = signature.result.element().filter(|element| is_exact(element))?.clone();
    signature.is_uniform(count).then_some(())?;
    Some(Function::new(move |args, rows| {
        let inputs: Vec<Lists> = args.iter().map(|arg| lists(arg, &element, rows)).collect();
        let (source, starts) = joined(inputs.iter().map(|input| &input.elements));
        let (starts, inputs) = (&starts, &inputs);
        let of =
            |input: usize, row| inputs[input].range(row).map(move |at| starts[input] as usize + at);
        let picked = with_keys(&source, &element, |keys| {
            let mut seen = HashSet::new();
            Lists::picked(&source, rows, any_null(args, rows), |row, picks| {
                seen.clear();
                if keep != Keep::All {
                    seen.extend(of(1, row).map(|at| &keys[at]));
                }
                let candidates =
                    (0..if keep == Keep::All { count } else { 1 }).flat_map(|input| of(input, row));
                let kept = candidates.filter(|&at| {
                    if keep == Keep::Present {
                        seen.remove(&keys[at])
                    } else {
                        seen.insert(&keys[at])
                    }
                });
                picks.extend(kept.map(|at| at as i32));
            })
        });
        picked.pack(&element).into()
    }))
}

/// Null if neither is empty and only a null could be common to them.
fn overlap(signature: &Signature) -> Option<Function> {
    let ([left, right], DataType::Boolean) = (signature.args, signature.result) else {
        return None;
    };
    let element = left.element().filter(|element| left == right && is_exact(element))?.clone();
    Some(Function::new(move |args, rows| {
        let [left, right] = [0, 1].map(|arg| lists(&args[arg], &element, rows));
        let (source, _) = joined([&left.elements, &right.elements].into_iter());
        with_keys(&source, &element, |keys| {
            let mut seen: HashSet<&Key> = HashSet::new();
            truths(rows, any_null(args, rows), |row| {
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
