//! Yields each batch once under each of several projections.

use bellows_batch::Batch;
use bellows_expr::{Evaluator, NodeId, Program};

use crate::Result;
use crate::pipeline::Transform;

pub struct Expand {
    program: Program,
    projections: Vec<Vec<NodeId>>,
    /// The current batch and its next projection.
    current: Option<(Batch, usize)>,
}

impl Expand {
    pub fn new(program: Program, projections: Vec<Vec<NodeId>>) -> Self {
        Self { program, projections, current: None }
    }
}

impl Transform for Expand {
    fn push(&mut self, batch: Batch) -> Result<()> {
        self.current = Some((batch, 0));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some((batch, next)) = self.current.take() else { return Ok(None) };
        let mut evaluator = Evaluator::new(&self.program, &batch);
        let expanded =
            Batch { columns: evaluator.columns(&self.projections[next]), rows: batch.rows };
        if let Some(failure) = evaluator.into_failure() {
            return Err(failure.into());
        }
        self.current = Some((batch, next + 1)).filter(|_| next + 1 < self.projections.len());
        Ok(Some(expanded))
    }
}
