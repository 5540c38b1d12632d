//! Pairs of a probe row and a build row, by row number.

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use bellows_vector::primitive;

/// Two lists of equal length. Pair `i` is the probe row `probe[i]` and the build row `build[i]`.
#[derive(Default)]
pub struct RowPairs {
    pub probe: Vec<u32>,
    pub build: Vec<u32>,
}

/// Converts row numbers to an `INT` column.
pub fn row_numbers(rows: &[u32], nulls: Option<NullBuffer>) -> ArrayRef {
    primitive(rows.iter().map(|&row| row as i32).collect::<Vec<_>>(), nulls)
}
