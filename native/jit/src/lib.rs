//! Compiles filters, projections and aggregate updates into one loop over a batch.
//!
//! Compiled code is speculative. It computes in 64 bits and evaluates every branch of a
//! conditional. It stops at the first row that needs more than that: an overflow, a decimal wider
//! than 64 bits, or a group that is not yet in the hash table. The evaluator then takes over, so
//! errors and rare cases are implemented only once. No emitted instruction can trap.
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
    /// Outputs a selection vector of the rows, and the values of these nodes.
    Rows(Vec<NodeId>),
    /// Adds the value of each node to its accumulator, in a hash table row of `stride` words.
    Update { grouping: Grouping, updates: Vec<(Accumulator, NodeId)>, stride: usize },
}

/// How a loop finds a row's group.
#[derive(Debug, Clone)]
pub enum Grouping {
    /// There is only one group. If the loop stops early, its updates for the whole batch are
    /// undone.
    Single,
    /// The loop packs these keys and looks them up in the hash table.
    Keys(Vec<NodeId>, KeyLayout),
    /// The caller has already looked up the keys, and passes each row's group id.
    GroupIds,
}
