//! The Parquet scan, and in [`write`] the encoding of pages.
//!
//! The `parquet` crate reads footers and decompresses pages. Decoding is done here, with random
//! access inside a page, so that filters run first and other columns cost only the rows that pass.

mod assembly;
mod checked_pages;
mod column;
mod file;
mod filter;
mod footer;
mod group;
mod guard;
mod hybrid;
mod key_set;
mod leaf_window;
mod level_pages;
mod levels;
mod limits;
mod page;
mod plain;
mod pruning;
mod scan;
mod schema;
mod sections;
#[cfg_attr(not(target_arch = "x86_64"), path = "scalar.rs")]
mod simd;
pub mod write;

pub use file::ReadAt;
pub use key_set::KeySet;
pub use scan::{Scan, ScanCounters, SplitReader};

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Corrupt(&'static str),
    /// Only ever found on opening a file, so that Spark's reader can take it instead.
    #[error("{0}")]
    Unsupported(String),
}

type Result<T> = std::result::Result<T, ScanError>;
