//! Comparisons, `greatest` and `least`.

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::BooleanBuffer;
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::nested::order_keys;
use bellows_vector::{match_native, pack_bits};

use super::ordering::SqlOrd;
use crate::descriptor::{Descriptor, Intrinsic, function};
use crate::function::{ArgEvaluation, Function, Signature};
use crate::vector::{Vector, any_null, boolean};

pub const FUNCTIONS: &[Descriptor] = &[
    function("equal", equal).intrinsic(Intrinsic::Equal),
    function("equal_null_safe", equal_null_safe),
    function("greater", greater).intrinsic(Intrinsic::Greater),
    function("greater_or_equal", greater_or_equal).intrinsic(Intrinsic::GreaterOrEqual),
    function("greatest", greatest),
    function("least", least),
    function("less", less).intrinsic(Intrinsic::Less),
    function("less_or_equal", less_or_equal).intrinsic(Intrinsic::LessOrEqual),
];

/// The two primitive comparisons. The order is total, so the others come from swapping the operands
/// or negating the result.
#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    Less,
}

/// Compares every row, including null rows. At most one side may be constant, unless there is only
/// one row.
pub fn compare(
    comparison: Comparison,
    physical: PhysicalType,
    left: &Vector,
    right: &Vector,
    rows: usize,
) -> BooleanBuffer {
    match_native!(physical, T => match comparison {
            Comparison::Equal => compare_values(left.values(), right.values(), T::sql_eq),
            Comparison::Less => compare_values(left.values(), right.values(), T::sql_lt),
        },
        PhysicalType::Bool => {
            let (left, right) = (left.rows_that_are(true, rows), right.rows_that_are(true, rows));
            match comparison {
                Comparison::Equal => !&(&left ^ &right),
                Comparison::Less => &!&left & &right,
            }
        }
        PhysicalType::Bytes => {
            let (a, b) = (left.array.as_binary_view(), right.array.as_binary_view());
            match comparison {
                Comparison::Equal => BooleanBuffer::collect_bool(rows, |row| bytes_equal(a, left.index(row), b, right.index(row))),
                Comparison::Less => BooleanBuffer::collect_bool(rows, |row| a.value(left.index(row)) < b.value(right.index(row))),
            }
        }
    )
}

/// Writes a byte for each row and packs the bits afterwards, so that the compiler can vectorise the
/// comparison.
fn compare_values<T: Copy>(left: &[T], right: &[T], f: impl Fn(T, T) -> bool) -> BooleanBuffer {
    let results: Vec<u8> = match (left, right) {
        (left, &[right]) => left.iter().map(|&left| f(left, right).into()).collect(),
        (&[left], right) => right.iter().map(|&right| f(left, right).into()).collect(),
        (left, right) => {
            left.iter().zip(right).map(|(&left, &right)| f(left, right).into()).collect()
        }
    };
    pack_bits(&results)
}

/// Compares the Arrow views first. A view starts with the length and a four-byte prefix, and holds
/// the whole string if that has at most twelve bytes.
fn bytes_equal(left: &BinaryViewArray, i: usize, right: &BinaryViewArray, j: usize) -> bool {
    let (a, b) = (left.views()[i], right.views()[j]);
    // A view's low 32 bits are the length, and its low 64 bits are the length and the prefix.
    if a as u32 <= 12 { a == b } else { a as u64 == b as u64 && left.value(i) == right.value(j) }
}

/// The physical type to compare in, if all of `types` are the same flat type.
pub(super) fn common_flat_type(types: &[DataType]) -> Option<PhysicalType> {
    let first = types.first().filter(|first| first.is_flat())?;
    types.iter().all(|other| other == first).then(|| first.physical())
}

fn operand_type(signature: &Signature) -> Option<PhysicalType> {
    let ([left, right], DataType::Boolean) = (signature.args, signature.result) else {
        return None;
    };
    (left == right && left.is_ordered()).then(|| left.physical())
}

/// Returns values that [`compare`] puts in Spark's order. Nested values are encoded as sort keys,
/// and flat values are unchanged.
pub fn to_comparable(values: &Vector, data_type: &DataType) -> Vector {
    let array = if data_type.is_nested() {
        order_keys(&values.array, data_type)
    } else {
        values.array.clone()
    };
    Vector { array, ..*values }
}

/// Binds `comparison`, with its operands swapped if `swap`, and its result negated if `negate`.
fn bind(
    signature: &Signature,
    comparison: Comparison,
    swap: bool,
    negate: bool,
) -> Option<Function> {
    let (physical, operand) = (operand_type(signature)?, signature.args[0].clone());
    Some(Function::new(move |args, rows| {
        let args = &[to_comparable(&args[0], &operand), to_comparable(&args[1], &operand)];
        let bits = compare(
            comparison,
            physical,
            &args[usize::from(swap)],
            &args[usize::from(!swap)],
            rows,
        );
        boolean(if negate { !&bits } else { bits }, any_null(args, rows)).into()
    }))
}

pub fn equal(signature: &Signature) -> Option<Function> {
    bind(signature, Comparison::Equal, false, false)
}

pub fn less(signature: &Signature) -> Option<Function> {
    bind(signature, Comparison::Less, false, false)
}

pub fn greater(signature: &Signature) -> Option<Function> {
    bind(signature, Comparison::Less, true, false)
}

pub fn less_or_equal(signature: &Signature) -> Option<Function> {
    bind(signature, Comparison::Less, true, true)
}

pub fn greater_or_equal(signature: &Signature) -> Option<Function> {
    bind(signature, Comparison::Less, false, true)
}

pub fn equal_null_safe(signature: &Signature) -> Option<Function> {
    let (physical, operand) = (operand_type(signature)?, signature.args[0].clone());
    Some(Function::evaluating(ArgEvaluation::All, move |args, rows| {
        let args = [to_comparable(&args[0], &operand), to_comparable(&args[1], &operand)];
        let (left, right) = (args[0].valid_rows(rows), args[1].valid_rows(rows));
        let equal =
            &compare(Comparison::Equal, physical, &args[0], &args[1], rows) & &(&left & &right);
        boolean(&equal | &!&(&left | &right), None).into()
    }))
}

pub fn greatest(signature: &Signature) -> Option<Function> {
    greatest_or_least(signature, true)
}

pub fn least(signature: &Signature) -> Option<Function> {
    greatest_or_least(signature, false)
}

/// Binds `greatest` or `least`. Skips nulls, and keeps the first of equal values, which matters for
/// 0.0 and -0.0.
fn greatest_or_least(signature: &Signature, greatest: bool) -> Option<Function> {
    signature.is_uniform(signature.args.len().max(1)).then_some(())?;
    let physical = common_flat_type(signature.args)?;
    Some(Function::evaluating(ArgEvaluation::All, move |args, rows| {
        let first = Vector::column(args[0].clone().into_array(rows));
        let best = args[1..].iter().fold(first, |best, next| {
            let (low, high) = if greatest { (&best, next) } else { (next, &best) };
            let better = &(&compare(Comparison::Less, physical, low, high, rows)
                | &!&best.valid_rows(rows))
                & &next.valid_rows(rows);
            // Each pick is `(array, index)`: array 0 is `best`, and array 1 is `next`.
            let picks = (0..rows)
                .map(|row| if better.value(row) { (1, next.index(row)) } else { (0, row) });
            let arrays: [&dyn Array; 2] = [&best.array, &next.array];
            let array = arrow_select::interleave::interleave(&arrays, &picks.collect::<Vec<_>>());
            Vector::column(array.expect("the types are equal"))
        });
        best.array.into()
    }))
}
