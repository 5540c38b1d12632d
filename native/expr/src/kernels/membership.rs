//! `IN`: a hash set for a long list of literals, and the evaluator's form for any other.

use arrow_array::cast::AsArray;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_plan::{DataType, Physical, Value};
use bellows_vector::{Native, floating_rank};
use hashbrown::HashSet;

use super::comparison::comparable;
use super::decimal::widen;
use crate::descriptor::{Descriptor, Intrinsic, function};
use crate::function::{Form, Function, Reach, Signature};
use crate::vector::{Vector, boolean};

pub const FUNCTIONS: &[Descriptor] = &[function("in", bind).intrinsic(Intrinsic::In)];

/// Up to here, one vectorised comparison an item beats a lookup a row.
const MAX_COMPARED_ITEMS: usize = 10;

pub fn bind(signature: &Signature) -> Option<Function> {
    // What an empty list gives for a null value depends on a setting.
    let physical = comparable(signature.args).filter(|_| signature.args.len() > 1)?;
    (*signature.result == DataType::Boolean).then_some(())?;
    let items: Option<Vec<&Value>> = signature.literals[1..].iter().copied().collect();
    let Some(items) = items.filter(|items| items.len() > MAX_COMPARED_ITEMS) else {
        return Some(Function::form(Form::In));
    };
    let has_null = items.iter().any(|item| item.is_null());
    Some(match physical {
        Physical::Bool => Function::form(Form::In),
        Physical::F32 => floating::<f32>(&items, has_null),
        Physical::F64 => floating::<f64>(&items, has_null),
        Physical::Bytes => {
            let bytes = items.iter().filter_map(|item| {
                if let Value::Bytes(bytes) = item { Some(bytes.clone()) } else { None }
            });
            let set: HashSet<_> = bytes.collect();
            lookup(has_null, move |value, rows| {
                let array = value.array.as_binary_view();
                BooleanBuffer::collect_bool(rows, |row| set.contains(array.value(row)))
            })
        }
        _ => {
            let integers = items.iter().filter_map(|item| {
                if let Value::Integer(item) = item { Some(*item) } else { None }
            });
            let set: HashSet<_> = integers.collect();
            lookup(has_null, move |value, rows| {
                let value = widen(value, physical);
                let values = value.values::<i128>();
                BooleanBuffer::collect_bool(rows, |row| set.contains(&values[row]))
            })
        }
    })
}

fn floating<T: Native + Into<f64>>(items: &[&Value], has_null: bool) -> Function {
    let ranks = items.iter().filter_map(|item| {
        if let Value::Floating(item) = item { Some(floating_rank(*item)) } else { None }
    });
    let set: HashSet<_> = ranks.collect();
    lookup(has_null, move |value, rows| {
        let values = value.values::<T>();
        BooleanBuffer::collect_bool(rows, |row| set.contains(&floating_rank(values[row].into())))
    })
}

/// With a null in the list, a value that matches nothing gives null.
fn lookup(
    has_null: bool,
    find: impl Fn(&Vector, usize) -> BooleanBuffer + Send + Sync + 'static,
) -> Function {
    Function::reaching(Reach::First, move |args, rows| {
        let found = find(&args[0], rows);
        let unknown = has_null.then(|| NullBuffer::new(found.clone()));
        boolean(found, NullBuffer::union(args[0].nulls(rows).as_ref(), unknown.as_ref())).into()
    })
}
