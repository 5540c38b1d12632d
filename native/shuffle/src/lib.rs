//! Assigns rows to the same shuffle partitions as Spark, and encodes rows as column blocks.
#![forbid(unsafe_code)]

mod block;
mod cursor;
mod integers;
mod partitioner;
mod strings;

pub use block::{BlockReader, encode, new_block, unsafe_row_bytes};
pub use cursor::CorruptBlock;
pub use partitioner::Partitioner;
