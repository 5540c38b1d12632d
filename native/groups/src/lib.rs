//! The table of keys behind aggregates and joins, and the accumulators that its rows hold.
//!
//! A row is a run of 64-bit words: the packed key, then the accumulators' state. Compiled loops
//! read and write the same words, so the layouts are public.

mod accumulator;
mod interner;
mod keys;
mod merge;
pub mod summaries;
mod table;
mod targets;

pub use accumulator::{Accumulator, Excess, Kind, Overflow};
pub use keys::{KeyField, KeyLayout};
pub use merge::Merge;
pub use table::{HASH_FACTOR, KeyTable};
pub use targets::{Frame, Targets};
