//! The building blocks that operators use to spill: files, runs of rows, partitioning, merging, and
//! spill requests.

mod file;
mod merge;
mod partitioner;
mod run;
mod spillable_operators;

pub use file::SpillFile;
pub use merge::Merge;
pub use partitioner::SpillPartitioner;
pub use run::{Run, RunReader, StoredRun};
pub use spillable_operators::{Spill, SpillableOperators};
