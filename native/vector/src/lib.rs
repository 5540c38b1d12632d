//! Batches of Arrow arrays in the engine's physical layouts.
//!
//! An array's Arrow type is that of its [`Physical`] layout, and the plan knows the Spark type: a
//! date is an `Int32Array`, a decimal of up to 18 digits an `Int64Array`, a string a
//! `BinaryViewArray`, and `void` an all-null `BooleanArray`.

mod arrays;
mod bits;
mod concat;
mod extremes;
mod gather;
mod grouped;
mod native;
pub mod nested;
mod size;
mod unsafe_rows;
mod views;

use arrow_array::ArrayRef;
use bellows_plan::DataType;
#[cfg(doc)]
use bellows_plan::Physical;

pub use arrays::{arrow_type, from_values, repeat, value_at};
pub use bits::{pack_bits, set_rows, unpack_bits};
pub use concat::{compacted, concat};
pub use extremes::Extremes;
pub use gather::{gather, gather_nullable};
pub use grouped::group_rows;
pub use native::{Native, collect_array, floating_rank, primitive, values};
pub use size::array_bytes;
pub use unsafe_rows::unsafe_rows;
pub use views::{MAX_INLINE, Strings, build, view};

/// The most rows in a batch: few enough that a segment's columns stay in the L2 cache.
pub const BATCH_ROWS: usize = 4096;
/// The most bytes in a batch of more than one row.
pub const BATCH_BYTES: usize = 8 << 20;
/// The most that computing on a batch of more than one row may allocate.
pub const EVALUATION_BYTES: usize = 4 * BATCH_BYTES;

/// Columns of equal length. There may be none, as under `count(*)`.
#[derive(Debug, Clone)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
}

impl Batch {
    pub fn empty(types: &[DataType]) -> Self {
        let columns = types.iter().map(|each| from_values(&[], each.physical()));
        Self { columns: columns.collect(), rows: 0 }
    }

    /// The given rows, in the given order.
    pub fn gather(&self, rows: &[u32]) -> Self {
        let columns = self.columns.iter().map(|column| gather(column, rows));
        Self { columns: columns.collect(), rows: rows.len() }
    }

    /// The arrays of the given columns.
    pub fn pick(&self, columns: &[usize]) -> Vec<ArrayRef> {
        columns.iter().map(|&column| self.columns[column].clone()).collect()
    }

    pub fn slice(&self, offset: usize, rows: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(offset, rows)).collect(),
            rows,
        }
    }
}
