//! The building blocks that operators use to spill: files, runs of rows, partitioning, merging, and
//! spill requests.

mod file;
mod holders;
mod merge;
mod partitioner;
mod run;

pub use file::SpillFile;
pub use holders::{Holders, Spill};
pub use merge::Merge;
pub use partitioner::SpillPartitioner;
pub use run::{Run, RunReader, StoredRun};
