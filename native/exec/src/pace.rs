//! Chooses how many rows to compute on at once, so that what they allocate stays within bounds.
//!
//! One row can need more than any bound. Its memory is then reserved, as an operator's state is.

use bellows_expr::{Evaluator, Failure, Postponed, Program, Usage};
use bellows_memory::meter::{Allowance, Exceeded};
use bellows_memory::{Reservation, WORKING_BYTES};
use bellows_vector::{BATCH_BYTES, BATCH_ROWS, Batch, EVALUATION_BYTES};

use crate::Result;
use crate::context::Context;

/// A user's function should not be called twice on a row, so it is first tried on this many.
const FIRST_CALLBACK_ROWS: usize = 16;

/// [`EVALUATION_BYTES`], or less under a budget that is too small for the usual working memory.
fn unreserved_bytes(context: &Context) -> usize {
    EVALUATION_BYTES / WORKING_BYTES * context.budget.working_bytes()
}

pub struct Pace {
    context: Context,
    rows: usize,
    allowance: usize,
    reservation: Reservation,
    /// What is left of the current batch. The last is due first.
    pending: Vec<Postponed>,
    /// That of a row after all those that are pending.
    failure: Option<Failure>,
    /// How many rows the current evaluator was started on.
    started: usize,
}

impl Pace {
    pub fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            rows: BATCH_ROWS,
            allowance: unreserved_bytes(context),
            reservation: context.reservation("one row's values"),
            pending: Vec::new(),
            failure: None,
            started: 0,
        }
    }

    pub fn of(context: &Context, program: &Program) -> Self {
        let rows = match program.calls_back() {
            true => FIRST_CALLBACK_ROWS,
            false => (BATCH_BYTES / (8 * program.node_count().max(1))).clamp(1, BATCH_ROWS),
        };
        Self { rows, ..Self::new(context) }
    }

    /// The most rows to take next.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// An evaluator for the batch's next rows, or its first if none is pending.
    pub fn start<'a>(&mut self, program: &'a Program, batch: &'a Batch) -> Evaluator<'a> {
        let mut evaluator = Evaluator::new(program, batch).within(self.allowance);
        if let Some(postponed) = self.pending.pop() {
            evaluator.resume(postponed);
        }
        evaluator.postpone_after(self.rows);
        self.started = evaluator.rows();
        evaluator
    }

    /// Ends an evaluator. `failure` gives the error of a row that failed in it.
    pub fn end(
        &mut self,
        mut evaluator: Evaluator,
        failure: impl FnOnce(Evaluator) -> Option<Failure>,
    ) -> Result<()> {
        let (usage, postponed) = (evaluator.usage(), evaluator.take_postponed());
        if let Some(failure) = failure(evaluator) {
            self.pending.clear();
            self.failure = Some(failure);
        }
        self.pending.extend(postponed);
        self.adjust(self.started, usage)
    }

    /// Whether the batch needs another evaluator.
    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// The batch's error, which is due once no row is pending.
    pub fn take_failure(&mut self) -> Option<Failure> {
        self.failure.take()
    }

    /// Runs `work`, which must be repeatable, on as many of `rows` as it fits for, and at least one.
    pub fn fitting<T>(&mut self, rows: usize, mut work: impl FnMut(usize) -> T) -> Result<T> {
        loop {
            let (taken, mut allowance) = (rows.min(self.rows), Allowance::new(self.allowance));
            match allowance.run(|| work(taken)) {
                Ok(result) => {
                    self.adjust(taken, Usage { peak: allowance.peak(), halvings: 0 })?;
                    return Ok(result);
                }
                Err(Exceeded(peak)) => self.adjust(taken, Usage { peak, halvings: 1 })?,
            }
        }
    }

    fn adjust(&mut self, rows: usize, Usage { peak, halvings }: Usage) -> Result<()> {
        self.rows = match halvings {
            0 => (rows.saturating_mul(self.allowance / 2) / peak.max(1)).min(4 * self.rows),
            _ => rows.unbounded_shr(halvings),
        }
        .clamp(1, BATCH_ROWS);
        let is_stuck = rows == 1 && halvings > 0;
        if is_stuck {
            self.allowance = peak.saturating_mul(4);
        }
        if (is_stuck || halvings == 0)
            && peak > self.reservation.size().max(unreserved_bytes(&self.context))
        {
            self.context.require(&mut self.reservation, peak)?;
        }
        Ok(())
    }
}
