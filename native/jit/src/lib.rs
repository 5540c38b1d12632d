//! Compiles filters, projections and aggregate updates into one loop over a batch.
//!
//! Compiled code is speculative. It computes in 64 bits, evaluates every branch of a conditional,
//! and stops at the first row on which anything is out of the ordinary: an overflow, a wide value,
//! a group that is not in the table. The evaluator takes over from there, so errors and rare
//! cases are written once, and no instruction here can trap.
#![allow(unsafe_code)]

mod barrier;
mod cache;
mod emitter;
mod expression;
mod operation;
mod row_loop;
mod runner;
mod sink;

use bellows_aggregate::Accumulator;
use bellows_expr::NodeId;
use bellows_hash::KeyLayout;

pub use cache::cached_bytes;
pub use operation::{Coverage, can_pack, can_update};
pub use runner::{Compilations, Loop, Selected};

/// What a loop does with the rows that pass its filters.
#[derive(Debug, Clone)]
pub enum Sink {
    /// Yields their row numbers and these values.
    Rows(Vec<NodeId>),
    /// Adds a value to each accumulator, in a table row of `stride` words.
    Update { grouping: Grouping, updates: Vec<(Accumulator, NodeId)>, stride: usize },
}

/// How a loop finds a row's group.
#[derive(Debug, Clone)]
pub enum Grouping {
    /// There is one, which takes a batch whole or not at all.
    Single,
    /// It looks these keys up.
    Keys(Vec<NodeId>, KeyLayout),
    /// The caller has looked them up.
    Given,
}
