//! The states of aggregate functions, and the code that updates and merges them.
//!
//! An [`Accumulator`] stores a fixed-size state in the words of a hash table row, where compiled
//! loops can update it. The functions in [`summaries`] store their states outside the hash table.

mod accumulator;
mod merge;
pub mod summaries;
mod targets;

pub use accumulator::{Accumulator, Kind, Overflow, OverflowPolicy};
pub use merge::Merge;
pub use targets::{Frame, Targets};
