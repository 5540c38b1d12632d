//! Yields each row once under each of several projections.

use arrow_array::Array;
use bellows_batch::{BATCH_ROWS, Batch};
use bellows_expr::{Evaluator, Failure, NodeId, Program};

use crate::Result;
use crate::pipeline::Transform;

pub struct Expand {
    program: Program,
    projections: Vec<Vec<NodeId>>,
    /// Whether a row's projections are adjacent. If not, each batch is yielded once for each
    /// projection, which copies nothing.
    interleaves: bool,
    /// The current batch and its next projection.
    current: Option<(Batch, usize)>,
    /// Raised only if rows are wanted past those before it.
    failure: Option<Failure>,
}

impl Expand {
    pub fn new(program: Program, projections: Vec<Vec<NodeId>>, keeps_order: bool) -> Self {
        // The order of the rows also decides which error comes first.
        let interleaves =
            keeps_order || projections.iter().flatten().any(|&node| program[node].can_fail);
        Self { program, projections, interleaves, current: None, failure: None }
    }

    /// The rows of one projection, up to the first that fails.
    fn project(&self, batch: &Batch, projection: &[NodeId]) -> (Batch, Option<Failure>) {
        let mut evaluator = Evaluator::new(&self.program, batch);
        let rows = Batch { columns: evaluator.columns(projection), rows: evaluator.rows() };
        (rows, evaluator.into_failure())
    }

    fn interleaved(&mut self, batch: &Batch) -> Batch {
        let count = self.projections.len();
        let (mut parts, mut rows) = (Vec::new(), batch.rows * count);
        for (index, projection) in self.projections.iter().enumerate() {
            let (part, failure) = self.project(batch, projection);
            if failure.is_some() && part.rows * count + index < rows {
                (rows, self.failure) = (part.rows * count + index, failure);
            }
            parts.push(part);
        }
        let picks: Vec<_> = (0..rows).map(|row| (row % count, row / count)).collect();
        let column = |column: usize| {
            let arrays: Vec<&dyn Array> = parts.iter().map(|part| &*part.columns[column]).collect();
            arrow_select::interleave::interleave(&arrays, &picks).expect("the types are equal")
        };
        Batch { columns: (0..self.projections[0].len()).map(column).collect(), rows }
    }
}

impl Transform for Expand {
    fn push(&mut self, batch: Batch) -> Result<()> {
        self.current = Some((batch, 0));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some((batch, next)) = self.current.take() else {
            return self.failure.take().map_or(Ok(None), |failure| Err(failure.into()));
        };
        if self.interleaves {
            return Ok(Some(self.interleaved(&batch)));
        }
        let (expanded, _) = self.project(&batch, &self.projections[next]);
        self.current = Some((batch, next + 1)).filter(|_| next + 1 < self.projections.len());
        Ok(Some(expanded))
    }

    fn wanted_rows(&self) -> usize {
        if self.interleaves { BATCH_ROWS.div_ceil(self.projections.len()) } else { BATCH_ROWS }
    }
}
