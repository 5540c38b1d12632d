//! Liveness analysis during evaluation: finds the intermediate values that no call still needs.

use crate::{NodeId, Program};

#[derive(Default)]
pub struct Liveness {
    /// For each node, how many of its uses as an argument are finished. Empty until the first node
    /// finishes.
    finished_uses: Vec<u32>,
    is_finished: Vec<bool>,
    /// The evictable nodes that have no use left.
    pub dead: Vec<NodeId>,
}

impl Liveness {
    /// Records that `node` has been evaluated. An argument with no use left counts as finished too,
    /// even if it was skipped, because it will not be evaluated now.
    pub fn finish(&mut self, program: &Program, node: NodeId) {
        if self.is_finished.is_empty() {
            self.finished_uses = vec![0; program.node_count()];
            self.is_finished = vec![false; program.node_count()];
        }
        if std::mem::replace(&mut self.is_finished[node], true) {
            return;
        }
        for &arg in program[node].expr.args() {
            self.finished_uses[arg] += 1;
            if self.finished_uses[arg] == program[arg].uses {
                self.dead.extend(program.is_evictable(arg).then_some(arg));
                self.finish(program, arg);
            }
        }
    }
}
