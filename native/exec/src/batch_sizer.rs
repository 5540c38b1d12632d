//! Chooses how many rows to evaluate at once, so that their intermediate values stay within a
//! memory allowance.
//!
//! A single row can need more than the allowance. The allowance is then raised, and the memory is
//! reserved from the budget, like an operator's state.

use bellows_expr::{Evaluator, Failure, Postponed, Program, Usage};
use bellows_memory::meter::{Allowance, AllowanceExceeded};
use bellows_memory::{Reservation, WORKING_BYTES};
use bellows_vector::{BATCH_BYTES, BATCH_ROWS, Batch, EVALUATION_BYTES};

use crate::Result;
use crate::context::Context;

/// The initial number of rows for a program with callbacks. Exceeding the allowance could call a
/// user's function twice on a row, so such a program starts small.
const FIRST_CALLBACK_ROWS: usize = 16;

/// The memory that an evaluation may use without reserving it. This is [`EVALUATION_BYTES`], scaled
/// down if the budget is too small for the usual working memory.
fn unreserved_bytes(context: &Context) -> usize {
    EVALUATION_BYTES / WORKING_BYTES * context.budget.working_bytes()
}

/// Adapts one operator's batch size to the memory that its expressions allocate, and tracks the
/// rows of the current batch that had to be postponed.
pub struct BatchSizer {
    context: Context,
    /// The most rows to evaluate at once.
    max_rows: usize,
    /// The most bytes that one evaluation may hold.
    allowance: usize,
    /// Covers evaluations whose peak exceeds [`unreserved_bytes`].
    reservation: Reservation,
    /// The postponed rows of the current batch, as a stack: the last entry is evaluated next.
    pending: Vec<Postponed>,
    /// The error of a row that comes after all the pending rows.
    failure: Option<Failure>,
    /// The number of rows that the current evaluator started with.
    started_rows: usize,
}

impl BatchSizer {
    pub fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            max_rows: BATCH_ROWS,
            allowance: unreserved_bytes(context),
            reservation: context.reservation("one row's values"),
            pending: Vec::new(),
            failure: None,
            started_rows: 0,
        }
    }

    /// Creates a sizer whose first batch size suits `program`. Without callbacks, that size assumes
    /// an 8-byte value for each node and row.
    pub fn for_program(context: &Context, program: &Program) -> Self {
        let max_rows = match program.calls_back() {
            true => FIRST_CALLBACK_ROWS,
            false => (BATCH_BYTES / (8 * program.node_count().max(1))).clamp(1, BATCH_ROWS),
        };
        Self { max_rows, ..Self::new(context) }
    }

    /// The most rows to evaluate next.
    pub fn max_rows(&self) -> usize {
        self.max_rows
    }

    /// Returns an evaluator for the next postponed rows of `batch`, or for its first rows if none
    /// are postponed.
    pub fn start_evaluator<'a>(&mut self, program: &'a Program, batch: &'a Batch) -> Evaluator<'a> {
        let mut evaluator = Evaluator::new(program, batch).within(self.allowance);
        if let Some(postponed) = self.pending.pop() {
            evaluator.resume(postponed);
        }
        evaluator.postpone_after(self.max_rows);
        self.started_rows = evaluator.rows();
        evaluator
    }

    /// Records an evaluator's postponed rows and error, and adapts the batch size to the memory
    /// that it used. `failure` extracts the error, if a row failed.
    pub fn finish_evaluator(
        &mut self,
        mut evaluator: Evaluator,
        failure: impl FnOnce(Evaluator) -> Option<Failure>,
    ) -> Result<()> {
        let (usage, postponed) = (evaluator.usage(), evaluator.take_postponed());
        if let Some(failure) = failure(evaluator) {
            // The rows that were postponed earlier come after the failed row, so Spark would never
            // reach them.
            self.pending.clear();
            self.failure = Some(failure);
        }
        self.pending.extend(postponed);
        self.adjust(self.started_rows, usage)
    }

    /// Whether the current batch has postponed rows, and so needs another evaluator.
    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Takes the current batch's error. The caller must throw it only once no rows are pending.
    pub fn take_failure(&mut self) -> Option<Failure> {
        self.failure.take()
    }

    /// Calls `work` with a row count between one and `rows`, and retries with fewer rows until it
    /// stays within the allowance. `work` must be safe to interrupt and repeat.
    pub fn run_within_allowance<T>(
        &mut self,
        rows: usize,
        mut work: impl FnMut(usize) -> T,
    ) -> Result<T> {
        loop {
            let (tried_rows, mut allowance) =
                (rows.min(self.max_rows), Allowance::new(self.allowance));
            match allowance.run(|| work(tried_rows)) {
                Ok(result) => {
                    self.adjust(tried_rows, Usage { peak: allowance.peak(), halvings: 0 })?;
                    return Ok(result);
                }
                Err(AllowanceExceeded(peak)) => {
                    self.adjust(tried_rows, Usage { peak, halvings: 1 })?
                }
            }
        }
    }

    /// Updates the batch size, allowance and reservation after an evaluation of `rows` rows.
    fn adjust(&mut self, rows: usize, Usage { peak, halvings }: Usage) -> Result<()> {
        self.max_rows = match halvings {
            // Aim to use half of the allowance, but grow at most fourfold at a time.
            0 => (rows.saturating_mul(self.allowance / 2) / peak.max(1)).min(4 * self.max_rows),
            _ => rows.unbounded_shr(halvings),
        }
        .clamp(1, BATCH_ROWS);
        let one_row_exceeded = rows == 1 && halvings > 0;
        if one_row_exceeded {
            self.allowance = peak.saturating_mul(4);
        }
        // Reserve the peak, unless the evaluation exceeded its allowance and can use fewer rows.
        if (one_row_exceeded || halvings == 0)
            && peak > self.reservation.size().max(unreserved_bytes(&self.context))
        {
            self.context.require(&mut self.reservation, peak)?;
        }
        Ok(())
    }
}
