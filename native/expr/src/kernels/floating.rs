//! `isnan`, `sqrt`, and the normalisation of floating-point keys.

use arrow_buffer::BooleanBuffer;
use bellows_plan::DataType;

use super::match_floating;
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::vector::{boolean, map1};

pub const FUNCTIONS: &[Descriptor] = &[
    function("is_nan", is_nan),
    function("normalize_nan_and_zero", normalize_nan_and_zero),
    function("sqrt", sqrt),
];

pub fn sqrt(signature: &Signature) -> Option<Function> {
    let ([DataType::Double], DataType::Double) = (signature.args, signature.result) else {
        return None;
    };
    Some(Function::new(|args, _| map1(&args[0], f64::sqrt)))
}

/// Returns false for null, as Spark does.
pub fn is_nan(signature: &Signature) -> Option<Function> {
    let ([arg], DataType::Boolean) = (signature.args, signature.result) else { return None };
    Some(match_floating!(arg, T => Function::new(|args, rows| {
        let values = args[0].values::<T>();
        boolean(&BooleanBuffer::collect_bool(rows, |row| values[row].is_nan()) & &args[0].valid_rows(rows), None).into()
    })))
}

/// Maps every NaN to one NaN, and -0.0 to 0.0, so that equal keys have equal bits.
pub fn normalize_nan_and_zero(signature: &Signature) -> Option<Function> {
    signature.is_uniform(1).then_some(())?;
    Some(match_floating!(signature.result, T => {
        // Adding 0.0 turns -0.0 into 0.0, and changes no other number.
        Function::new(|args, _| map1(&args[0], |a: T| if a.is_nan() { T::NAN } else { a + 0.0 }))
    }))
}
