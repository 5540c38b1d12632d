//! Assigns rows to shuffle partitions as Spark does, and encodes the column blocks that they travel in.
#![forbid(unsafe_code)]

mod block;
mod partitioner;

pub use block::{BlockReader, CorruptBlock, encode, new_block, unsafe_row_bytes};
pub use partitioner::Partitioner;
