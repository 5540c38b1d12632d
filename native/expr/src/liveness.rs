//! Finds the intermediate values that no call is still waiting for.

use crate::{NodeId, Program};

#[derive(Default)]
pub struct Liveness {
    /// For each node, how many of its uses as an argument are past. Empty until one is.
    past_uses: Vec<u32>,
    is_finished: Vec<bool>,
    /// The nodes with no use left, among those that are worth forgetting.
    pub dead: Vec<NodeId>,
}

impl Liveness {
    /// Records that `node` has been evaluated. An argument that it skipped will not be, either.
    pub fn finish(&mut self, program: &Program, node: NodeId) {
        if self.is_finished.is_empty() {
            self.past_uses = vec![0; program.node_count()];
            self.is_finished = vec![false; program.node_count()];
        }
        if std::mem::replace(&mut self.is_finished[node], true) {
            return;
        }
        for &arg in program[node].expr.args() {
            self.past_uses[arg] += 1;
            if self.past_uses[arg] == program[arg].uses {
                self.dead.extend(program.is_worth_forgetting(arg).then_some(arg));
                self.finish(program, arg);
            }
        }
    }
}
