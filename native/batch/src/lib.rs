//! Batches of Arrow arrays in the engine's physical layouts.
//!
//! An array's Arrow type is that of its [`Physical`] layout, and the plan knows the Spark type: a
//! date is an `Int32Array`, a decimal of up to 18 digits an `Int64Array`, a string a
//! `BinaryViewArray`, and `void` an all-null `BooleanArray`.

mod arrays;
mod bits;
mod gather;
mod native;

use arrow_array::ArrayRef;
#[cfg(doc)]
use bellows_plan::Physical;

pub use arrays::{arrow_type, from_values, repeat, value_at};
pub use bits::{pack_bits, unpack_bits};
pub use gather::gather;
pub use native::{Native, primitive, values};

/// The most rows in a batch: few enough that a segment's columns stay in the L2 cache.
pub const BATCH_ROWS: usize = 4096;

/// Columns of equal length. There may be none, as under `count(*)`.
#[derive(Debug, Clone)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
}

impl Batch {
    pub fn slice(&self, offset: usize, rows: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(offset, rows)).collect(),
            rows,
        }
    }
}
