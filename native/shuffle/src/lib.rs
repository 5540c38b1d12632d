//! Assigns rows to the same shuffle partitions as Spark, and encodes rows as column blocks.
#![forbid(unsafe_code)]

mod block;
mod partitioner;

pub use block::{BlockReader, CorruptBlock, encode, new_block, unsafe_row_bytes};
pub use partitioner::Partitioner;
