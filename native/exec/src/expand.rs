//! Spark's `ExpandExec`: outputs each input row once for each of several projections.

use arrow_array::{Array, ArrayRef};
use bellows_expr::{Evaluator, NodeId, Program};
use bellows_vector::{BATCH_ROWS, Batch};

use crate::Result;
use crate::batch_sizer::BatchSizer;
use crate::context::Context;
use crate::pipeline::Transform;

pub struct Expand {
    program: Program,
    projections: Vec<Vec<NodeId>>,
    /// Whether the outputs of one input row are adjacent, as in Spark. If not, the whole batch is
    /// output once for each projection, which avoids a copy.
    interleaves: bool,
    sizer: BatchSizer,
    /// The current batch, and the index of the next projection to apply to it.
    current: Option<(Batch, usize)>,
    /// The input row on which a projection has failed, as a batch of one row.
    failed_row: Option<Batch>,
}

impl Expand {
    pub fn new(
        context: &Context,
        program: Program,
        projections: Vec<Vec<NodeId>>,
        keeps_order: bool,
    ) -> Self {
        // If a projection can throw, Spark's row order must be kept too, because it decides which
        // error comes first.
        let interleaves =
            keeps_order || projections.iter().flatten().any(|&node| program[node].can_fail);
        let sizer = BatchSizer::for_program(context, &program);
        Self { program, projections, interleaves, sizer, current: None, failed_row: None }
    }

    /// Returns the outputs of `row` for the projections before the one that fails on it.
    fn outputs_before_failure(&self, row: &Batch) -> Batch {
        let mut evaluator = Evaluator::new(&self.program, row);
        let parts = self.projections.iter().map_while(|projection| {
            Some(evaluator.columns(projection)).filter(|_| evaluator.rows() > 0)
        });
        let parts: Vec<_> = parts.collect();
        interleaved(&parts.concat(), parts.len(), 1)
    }
}

/// Reorders the results of `projections` projections so that the outputs of each input row are
/// adjacent. `columns` holds the first projection's columns, then the second's, and so on.
fn interleaved(columns: &[ArrayRef], projections: usize, rows: usize) -> Batch {
    if projections * rows == 0 {
        return Batch { columns: Vec::new(), rows: 0 };
    }
    let width = columns.len() / projections;
    let sources: Vec<_> =
        (0..rows * projections).map(|row| (row % projections, row / projections)).collect();
    let column = |column: usize| {
        let arrays: Vec<&dyn Array> =
            columns[column..].iter().step_by(width).map(AsRef::as_ref).collect();
        arrow_select::interleave::interleave(&arrays, &sources).expect("the types are equal")
    };
    Batch { columns: (0..width).map(column).collect(), rows: sources.len() }
}

impl Transform for Expand {
    fn push(&mut self, batch: Batch) -> Result<()> {
        self.current = Some((batch, 0));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some((batch, first)) = self.current.take() else {
            // The error is thrown only if the consumer asks for more than the rows before it.
            return match self.failed_row.take() {
                Some(row) => Ok(Some(self.outputs_before_failure(&row))),
                None => self.sizer.take_failure().map_or(Ok(None), |failure| Err(failure.into())),
            };
        };
        let end = if self.interleaves { self.projections.len() } else { first + 1 };
        let mut evaluator = self.sizer.start_evaluator(&self.program, &batch);
        let columns = evaluator.columns(&self.projections[first..end].concat());
        let output = match end - first {
            1 => Batch { columns, rows: evaluator.rows() },
            count => interleaved(&columns, count, evaluator.rows()),
        };
        if let Some(row) = evaluator.failed_row() {
            self.failed_row = Some(batch.slice(row, 1));
        }
        self.sizer.finish_evaluator(evaluator, |evaluator| evaluator.into_failure())?;
        let next = if self.sizer.has_pending() { first } else { end };
        self.current = (next < self.projections.len()).then_some((batch, next));
        Ok(Some(output))
    }

    fn wanted_rows(&self) -> usize {
        if self.interleaves { BATCH_ROWS.div_ceil(self.projections.len()) } else { BATCH_ROWS }
    }
}
