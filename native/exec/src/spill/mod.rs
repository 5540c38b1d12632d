//! What operators share to get by in less memory than their input takes.

mod file;
mod holders;
mod merge;
mod run;
mod scatter;

pub use file::SpillFile;
pub use holders::{Holders, Spill};
pub use merge::Merge;
pub use run::{Run, RunReader, StoredRun};
pub use scatter::Scatter;
