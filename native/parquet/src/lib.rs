//! The Parquet scan, and in [`write`] the encoding of pages.
//!
//! The `parquet` crate reads footers and decompresses pages. Decoding is done here, with random
//! access inside a page, so that filters run first and other columns cost only the rows that pass.

mod assembly;
mod chunk;
mod column;
mod data_page;
mod delta;
mod file;
mod footer;
mod guard;
mod hybrid;
mod leaf_window;
mod levels;
mod limits;
mod page;
mod plain;
mod pruning;
mod row_group;
mod schema;
#[cfg_attr(not(target_arch = "x86_64"), path = "scalar.rs")]
mod simd;
mod split;
pub mod write;

use bellows_scan::{Result, ScanError};
pub use split::ParquetReader;

/// For an error of the `parquet` crate.
fn format_error(error: parquet::errors::ParquetError) -> ScanError {
    ScanError::Format(error.into())
}
