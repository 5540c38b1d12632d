//! Assigns rows to the same shuffle partitions as Spark, and encodes rows as column blocks.
#![forbid(unsafe_code)]

mod block;
mod compression;
mod cursor;
mod integers;
mod partitioner;
mod strings;

pub use block::{
    BlockHeader, BlockReader, PARTITION_TAGS, encode, new_block, new_shuffle_block,
    unsafe_row_bytes,
};
pub use compression::ColumnCompressor;
pub use cursor::CorruptBlock;
pub use partitioner::Partitioner;
