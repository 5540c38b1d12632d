//! `IN`. A long list of literals becomes a hash set, and any other list is a special form.

use arrow_array::cast::AsArray;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_plan::{DataType, PhysicalType, Value};
use bellows_vector::{Native, double_sort_key};
use hashbrown::HashSet;

use super::comparison::common_flat_type;
use super::decimal::widen;
use crate::descriptor::{Descriptor, Intrinsic, function};
use crate::function::{ArgEvaluation, Function, Signature, SpecialForm};
use crate::vector::{Vector, boolean};

pub const FUNCTIONS: &[Descriptor] = &[function("in", bind).intrinsic(Intrinsic::In)];

/// Up to this many items, one vectorised comparison for each item is faster than one hash lookup
/// for each row.
const MAX_COMPARED_ITEMS: usize = 10;

pub fn bind(signature: &Signature) -> Option<Function> {
    // An empty list is declined, because its result for a null value depends on a Spark setting.
    let physical = common_flat_type(signature.args).filter(|_| signature.args.len() > 1)?;
    (*signature.result == DataType::Boolean).then_some(())?;
    let items: Option<Vec<&Value>> = signature.literals[1..].iter().copied().collect();
    let Some(items) = items.filter(|items| items.len() > MAX_COMPARED_ITEMS) else {
        return Some(Function::special_form(SpecialForm::In));
    };
    let has_null = items.iter().any(|item| item.is_null());
    Some(match physical {
        PhysicalType::Bool => Function::special_form(SpecialForm::In),
        PhysicalType::F32 => floating_set_kernel::<f32>(&items, has_null),
        PhysicalType::F64 => floating_set_kernel::<f64>(&items, has_null),
        PhysicalType::Bytes => {
            let bytes = items.iter().filter_map(|item| {
                if let Value::Bytes(bytes) = item { Some(bytes.clone()) } else { None }
            });
            let set: HashSet<_> = bytes.collect();
            set_kernel(has_null, move |value, rows| {
                let array = value.array.as_binary_view();
                BooleanBuffer::collect_bool(rows, |row| set.contains(array.value(row)))
            })
        }
        _ => {
            let integers = items.iter().filter_map(|item| {
                if let Value::Integer(item) = item { Some(*item) } else { None }
            });
            let set: HashSet<_> = integers.collect();
            set_kernel(has_null, move |value, rows| {
                let value = widen(value, physical);
                let values = value.values::<i128>();
                BooleanBuffer::collect_bool(rows, |row| set.contains(&values[row]))
            })
        }
    })
}

/// The set holds sort keys, because two sort keys are equal exactly when Spark's `=` is true: NaN
/// equals NaN, and -0.0 equals 0.0.
fn floating_set_kernel<T: Native + Into<f64>>(items: &[&Value], has_null: bool) -> Function {
    let sort_keys = items.iter().filter_map(|item| {
        if let Value::Floating(item) = item { Some(double_sort_key(*item)) } else { None }
    });
    let set: HashSet<_> = sort_keys.collect();
    set_kernel(has_null, move |value, rows| {
        let values = value.values::<T>();
        BooleanBuffer::collect_bool(rows, |row| set.contains(&double_sort_key(values[row].into())))
    })
}

/// Builds the kernel from `find`, which returns the rows whose value is in the set. If the list has
/// a null, a value that matches nothing returns null.
fn set_kernel(
    has_null: bool,
    find: impl Fn(&Vector, usize) -> BooleanBuffer + Send + Sync + 'static,
) -> Function {
    Function::evaluating(ArgEvaluation::FirstOnly, move |args, rows| {
        let found = find(&args[0], rows);
        let known = has_null.then(|| NullBuffer::new(found.clone()));
        boolean(found, NullBuffer::union(args[0].nulls(rows).as_ref(), known.as_ref())).into()
    })
}
