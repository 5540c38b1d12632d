//! Spark's order of rows, its placement of rows in partitions, and the blocks that they travel in.
#![forbid(unsafe_code)]

mod block;
mod order;
mod partitioner;
mod row_hash;

pub use block::{BlockReader, CorruptBlock, encode, new_block, unsafe_row_bytes};
pub use order::{KeyColumn, changes, sorted_rows};
pub use partitioner::Partitioner;
pub use row_hash::hash_rows;
