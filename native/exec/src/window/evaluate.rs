//! Evaluates the arguments and frame bounds of window functions.

use arrow_array::ArrayRef;
use bellows_expr::{Evaluator, NodeId, Program};
use bellows_vector::Batch;

use crate::Result;

/// Returns the values of `nodes` on every row of `batch`, or the error of the first row that fails.
pub fn evaluate(program: &Program, batch: &Batch, nodes: &[NodeId]) -> Result<Vec<ArrayRef>> {
    let mut evaluator = Evaluator::new(program, batch);
    let columns = evaluator.columns(nodes);
    evaluator.into_failure().map_or(Ok(columns), |failure| Err(failure.into()))
}
