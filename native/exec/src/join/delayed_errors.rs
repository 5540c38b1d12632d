//! Delays a join's errors until the row at which Spark's streaming join would throw them. Under a
//! limit, that row may never be reached.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::{Array, ArrayRef};
use bellows_vector::{Batch, values};

use super::table::any_null;
use crate::pipeline::Transform;
use crate::{Error, Result};

/// Stands in for a build side that has failed. Passes probe rows through up to the first whose key
/// has no nulls, and then throws the build side's error.
pub struct FailAtKey {
    keys: Vec<usize>,
    error: Option<Error>,
    /// Whether to throw once `output` has been pulled.
    should_throw: bool,
    output: Option<Batch>,
}

impl FailAtKey {
    pub fn new(keys: &[usize], error: Error) -> Self {
        Self { keys: keys.into(), error: Some(error), should_throw: false, output: None }
    }
}

fn first_non_null_key(keys: &[ArrayRef]) -> Option<usize> {
    any_null(keys).map_or(Some(0), |nulls| nulls.valid_indices().next())
}

impl Transform for FailAtKey {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let first = first_non_null_key(&batch.select_columns(&self.keys));
        self.should_throw = first.is_some();
        self.output = Some(batch.slice(0, first.unwrap_or(batch.rows)));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        match self.output.take() {
            None => self.error.take_if(|_| self.should_throw).map_or(Ok(None), Err),
            output => Ok(output),
        }
    }
}

/// The number and the error of the earliest probe row known to have failed in a spilled join.
/// [`FailInOrder`] shares it with the join.
#[derive(Clone, Default)]
pub struct FirstFailure(Arc<Mutex<Option<(i64, Error)>>>);

impl FirstFailure {
    fn lock(&self) -> MutexGuard<'_, Option<(i64, Error)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records the error, unless an earlier row has already failed.
    pub fn record(&self, row: i64, error: Error) {
        let mut first = self.lock();
        if first.as_ref().is_none_or(|(earliest, _)| row < *earliest) {
            *first = Some((row, error));
        }
    }
}

/// Runs after a spilled join's output has been sorted back into probe order. Passes rows through up
/// to the first failure, and then throws. The last column holds the probe row's number.
pub struct FailInOrder {
    first: FirstFailure,
    /// Whether to throw any recorded error once `output` has been pulled.
    should_throw: bool,
    output: Option<Batch>,
}

impl FailInOrder {
    pub fn new(first: FirstFailure) -> Self {
        Self { first, should_throw: false, output: None }
    }
}

impl Transform for FailInOrder {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let numbers = batch.columns.last().expect("the rows are numbered");
        // An unmatched build row has a null number, and sorts after all the probe rows.
        let rows = self.first.lock().as_ref().map_or(batch.rows, |(failed, _)| {
            let numbered = &values::<i64>(numbers)[..batch.rows - numbers.null_count()];
            numbered.partition_point(|number| number <= failed)
        });
        (self.should_throw, self.output) = (rows < batch.rows, Some(batch.slice(0, rows)));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.should_throw = true;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        match self.output.take() {
            None => self
                .first
                .lock()
                .take_if(|_| self.should_throw)
                .map_or(Ok(None), |(_, error)| Err(error)),
            output => Ok(output),
        }
    }
}
