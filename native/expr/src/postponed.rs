//! Keeps an evaluation within its allowance of memory.
//!
//! A step that takes too much is stopped, and tried again on the first half of the rows. The other
//! half is postponed: the caller resumes it in another evaluator, once it has consumed the first.

use arrow_array::ArrayRef;
use bellows_memory::meter::{self, Allowance, Exceeded};

use crate::liveness::Liveness;
use crate::vector::Vector;
use crate::{Evaluator, NodeId};

/// Rows of a batch that have passed the filters so far.
pub struct Postponed {
    rows: Vec<u32>,
    /// Their values of callbacks. A user's function can tell if it is called again, and a
    /// non-deterministic call would give another value.
    values: Vec<(NodeId, ArrayRef)>,
}

/// What an evaluation took.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    /// The most bytes that it held, or was stopped for needing.
    pub peak: usize,
    /// How many times its rows were halved.
    pub halvings: u32,
}

impl Evaluator<'_> {
    /// Makes it postpone rows rather than hold more than `bytes`.
    pub fn within(mut self, bytes: usize) -> Self {
        self.allowance = Some(Allowance::new(bytes));
        self
    }

    /// Starts on rows that another evaluator of the same program and batch has postponed.
    pub fn resume(&mut self, Postponed { rows, values }: Postponed) {
        self.keep(rows);
        values
            .into_iter()
            .for_each(|(node, array)| self.remember(node, Vector::column(array).into()));
    }

    /// Postpones all but the first `kept` of the rows that are left.
    pub fn postpone_after(&mut self, kept: usize) {
        if kept >= self.rows() {
            return;
        }
        let known = self.scopes.iter().flat_map(|scope| scope.known.keys().copied());
        let nodes: Vec<_> =
            known.filter(|&node| self.program[node].callback_reason.is_some()).collect();
        self.keep((kept as u32..self.rows() as u32).collect());
        let values = nodes
            .into_iter()
            .filter_map(|node| Some((node, self.recall(node)?.into_array(self.rows()))));
        let values = values.collect();
        let rows = self.scopes.pop().expect("it was just added").in_batch;
        self.postponed.push(Postponed { rows, values });
        self.keep((0..kept as u32).collect());
    }

    pub fn postponed_rows(&self) -> usize {
        self.postponed.iter().map(|postponed| postponed.rows.len()).sum()
    }

    /// The rows that are left and those that are postponed.
    pub fn unfinished_rows(&self) -> usize {
        self.rows() + self.postponed_rows()
    }

    /// The last of them is due first. All come before any row that has failed.
    pub fn take_postponed(&mut self) -> Vec<Postponed> {
        std::mem::take(&mut self.postponed)
    }

    pub fn usage(&self) -> Usage {
        let held = self.allowance.map_or(0, |allowance| allowance.peak());
        Usage { peak: self.usage.peak.max(held), ..self.usage }
    }

    /// Runs `step` on as many of the rows as it fits for, which may be none.
    pub(crate) fn fitting<T>(&mut self, step: impl Fn(&mut Self) -> T) -> T {
        while let Some(mut allowance) = self.allowance.filter(|_| self.rows() > 0) {
            let outcome = allowance.run(|| self.attempt(&step)).flatten();
            if outcome.is_err() {
                let _ = allowance.run(|| self.forget_large_values());
            }
            self.allowance = Some(allowance);
            match outcome {
                Ok(result) => return result,
                Err(Exceeded(needed)) => {
                    self.usage = Usage {
                        peak: self.usage.peak.max(needed),
                        halvings: self.usage.halvings + 1,
                    };
                    self.postpone_after(self.rows() / 2);
                }
            }
        }
        step(self)
    }

    /// Runs `work`, and leaves the scopes that it was in if it is stopped.
    pub(crate) fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Result<T, Exceeded> {
        let (nested, is_tolerant) = (self.nested_scopes, self.is_tolerant);
        let outcome = meter::attempt(|| work(self));
        self.scopes.truncate(self.scopes.len() - (self.nested_scopes - nested));
        (self.nested_scopes, self.is_tolerant) = (nested, is_tolerant);
        outcome
    }

    /// Stops the step if its results, which may share one value among many rows, are too large to copy.
    pub(crate) fn check_copy_of(&mut self, arrays: &[ArrayRef]) {
        let Some(allowance) = self.allowance.filter(|_| self.rows() > 0) else { return };
        let bytes = arrays.iter().map(bellows_vector::array_bytes).sum();
        self.usage.peak = self.usage.peak.max(bytes);
        if bytes > allowance.limit() {
            meter::check(bytes);
        }
    }

    fn forget_large_values(&mut self) {
        let program = self.program;
        for scope in &mut self.scopes {
            scope.known.retain(|&node, _| {
                !program.is_worth_forgetting(node) || program[node].callback_reason.is_some()
            });
        }
        self.liveness = Liveness::default();
    }
}
