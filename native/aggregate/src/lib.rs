//! The states of aggregate functions, and how rows update and merge them.
//!
//! An [`Accumulator`] keeps a fixed-size state in the words of a hash table row, where compiled loops
//! can update it. The functions in [`summaries`] keep theirs outside the table.

mod accumulator;
mod merge;
pub mod summaries;
mod targets;

pub use accumulator::{Accumulator, Excess, Kind, Overflow};
pub use merge::Merge;
pub use targets::{Frame, Targets};
