//! Picks rows out of an array.

use arrow_array::{ArrayRef, UInt32Array};

/// The given rows of `array`, in the given order. Panics if one is out of range.
pub fn gather(array: &ArrayRef, rows: &[u32]) -> ArrayRef {
    arrow_select::take::take(array, &UInt32Array::from(rows.to_vec()), None)
        .expect("every layout can be taken from")
}
