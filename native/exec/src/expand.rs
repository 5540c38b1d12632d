//! Yields each row once under each of several projections.

use arrow_array::{Array, ArrayRef};
use bellows_expr::{Evaluator, NodeId, Program};
use bellows_vector::{BATCH_ROWS, Batch};

use crate::Result;
use crate::context::Context;
use crate::pace::Pace;
use crate::pipeline::Transform;

pub struct Expand {
    program: Program,
    projections: Vec<Vec<NodeId>>,
    /// Whether a row's projections are adjacent. If not, each batch is yielded once for each
    /// projection, which copies nothing.
    interleaves: bool,
    pace: Pace,
    /// The current batch and its next projection.
    current: Option<(Batch, usize)>,
    /// The row that has failed, as a batch of one.
    failed_row: Option<Batch>,
}

impl Expand {
    pub fn new(
        context: &Context,
        program: Program,
        projections: Vec<Vec<NodeId>>,
        keeps_order: bool,
    ) -> Self {
        // The order of the rows also decides which error comes first.
        let interleaves =
            keeps_order || projections.iter().flatten().any(|&node| program[node].can_fail);
        let pace = Pace::of(context, &program);
        Self { program, projections, interleaves, pace, current: None, failed_row: None }
    }

    /// What a row yields before the projection that fails on it.
    fn before_failure(&self, row: &Batch) -> Batch {
        let mut evaluator = Evaluator::new(&self.program, row);
        let parts = self.projections.iter().map_while(|projection| {
            Some(evaluator.columns(projection)).filter(|_| evaluator.rows() > 0)
        });
        let parts: Vec<_> = parts.collect();
        interleaved(&parts.concat(), parts.len(), 1)
    }
}

/// `columns` are those of `count` projections, one projection after another.
fn interleaved(columns: &[ArrayRef], count: usize, rows: usize) -> Batch {
    if count * rows == 0 {
        return Batch { columns: Vec::new(), rows: 0 };
    }
    let width = columns.len() / count;
    let picks: Vec<_> = (0..rows * count).map(|row| (row % count, row / count)).collect();
    let column = |column: usize| {
        let arrays: Vec<&dyn Array> =
            columns[column..].iter().step_by(width).map(AsRef::as_ref).collect();
        arrow_select::interleave::interleave(&arrays, &picks).expect("the types are equal")
    };
    Batch { columns: (0..width).map(column).collect(), rows: picks.len() }
}

impl Transform for Expand {
    fn push(&mut self, batch: Batch) -> Result<()> {
        self.current = Some((batch, 0));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some((batch, first)) = self.current.take() else {
            // Raised only if rows are wanted past those before it.
            return match self.failed_row.take() {
                Some(row) => Ok(Some(self.before_failure(&row))),
                None => self.pace.take_failure().map_or(Ok(None), |failure| Err(failure.into())),
            };
        };
        let end = if self.interleaves { self.projections.len() } else { first + 1 };
        let mut evaluator = self.pace.start(&self.program, &batch);
        let columns = evaluator.columns(&self.projections[first..end].concat());
        let output = match end - first {
            1 => Batch { columns, rows: evaluator.rows() },
            count => interleaved(&columns, count, evaluator.rows()),
        };
        if let Some(row) = evaluator.failed_row() {
            self.failed_row = Some(batch.slice(row, 1));
        }
        self.pace.end(evaluator, |evaluator| evaluator.into_failure())?;
        let next = if self.pace.has_pending() { first } else { end };
        self.current = (next < self.projections.len()).then_some((batch, next));
        Ok(Some(output))
    }

    fn wanted_rows(&self) -> usize {
        if self.interleaves { BATCH_ROWS.div_ceil(self.projections.len()) } else { BATCH_ROWS }
    }
}
