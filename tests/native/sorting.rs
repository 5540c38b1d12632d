//! Compares the sort operator, with and without a limit, against the standard library's stable
//! sort.

use std::cmp::Ordering;

use bellows_plan::proto::SortKey;
use bellows_plan::{DataType, Value};
use proptest::prelude::*;

use crate::plans::*;
use crate::run::*;

/// One type for each physical layout.
pub fn every_layout() -> Vec<DataType> {
    use DataType::*;
    vec![Boolean, Byte, Short, Int, Long, Float, Double, decimal(38, 0), String]
}

/// Spark's ordering for one sort key, in which NaN is greater than every other number.
fn compare(a: &Value, b: &Value, key: &SortKey) -> Ordering {
    let order = match (a, b) {
        (Value::Null, _) | (_, Value::Null) if key.nulls_first => {
            return b.is_null().cmp(&a.is_null());
        }
        (Value::Null, _) | (_, Value::Null) => return a.is_null().cmp(&b.is_null()),
        (Value::Boolean(a), Value::Boolean(b)) => a.cmp(b),
        (Value::Integer(a), Value::Integer(b)) => a.cmp(b),
        (Value::Floating(a), Value::Floating(b)) => {
            a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
        }
        (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
        _ => unreachable!(),
    };
    if key.descending { order.reverse() } else { order }
}

#[test]
fn rows_are_sorted_as_in_spark() {
    let key = (0..every_layout().len() as u32, any::<bool>(), any::<bool>());
    let key = key.prop_map(|(column, descending, nulls_first)| SortKey {
        column,
        descending,
        nulls_first,
    });
    let cases = (
        prop::collection::vec(key, 1..4),
        prop::option::of(0..60u64),
        tables(&every_layout(), 200),
    );
    check_property(1000, cases, |(keys, limit, mut rows)| {
        let sorted =
            run(&Plan::input(0, &every_layout()).sort(&keys, limit), true, &[&rows]).rows();
        rows.sort_by(|a, b| {
            let orders = keys
                .iter()
                .map(|key| compare(&a[key.column as usize], &b[key.column as usize], key));
            orders.fold(Ordering::Equal, Ordering::then)
        });
        rows.truncate(limit.map_or(usize::MAX, |limit| limit as usize));
        prop_assert_eq!(sorted, rows);
        Ok(())
    });
}
