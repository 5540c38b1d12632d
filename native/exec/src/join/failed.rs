//! Holds back a join's errors until Spark's join, which streams, would have met them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::{Array, ArrayRef};
use bellows_vector::{Batch, values};

use super::table::any_null;
use crate::pipeline::Transform;
use crate::{Error, Result};

/// For a build side that has failed: passes probe rows on up to the first that has no null key.
pub struct FailAtKey {
    keys: Vec<usize>,
    error: Option<Error>,
    is_due: bool,
    ready: Option<Batch>,
}

impl FailAtKey {
    pub fn new(keys: &[usize], error: Error) -> Self {
        Self { keys: keys.into(), error: Some(error), is_due: false, ready: None }
    }
}

fn first_whole_key(keys: &[ArrayRef]) -> Option<usize> {
    any_null(keys).map_or(Some(0), |nulls| nulls.valid_indices().next())
}

impl Transform for FailAtKey {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let first = first_whole_key(&batch.pick(&self.keys));
        self.is_due = first.is_some();
        self.ready = Some(batch.slice(0, first.unwrap_or(batch.rows)));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        match self.ready.take() {
            None => self.error.take_if(|_| self.is_due).map_or(Ok(None), Err),
            ready => Ok(ready),
        }
    }
}

/// The error of the earliest probe row that a spilled join has seen fail, with that row's number.
#[derive(Clone, Default)]
pub struct FirstFailure(Arc<Mutex<Option<(i64, Error)>>>);

impl FirstFailure {
    fn lock(&self) -> MutexGuard<'_, Option<(i64, Error)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, row: i64, error: Error) {
        let mut first = self.lock();
        if first.as_ref().is_none_or(|(earliest, _)| row < *earliest) {
            *first = Some((row, error));
        }
    }
}

/// Follows a spilled join's rows once they are back in order, by the probe row's number in their last
/// column. It passes on those before the first failure, which a limit may never reach.
pub struct FailInOrder {
    first: FirstFailure,
    is_due: bool,
    ready: Option<Batch>,
}

impl FailInOrder {
    pub fn new(first: FirstFailure) -> Self {
        Self { first, is_due: false, ready: None }
    }
}

impl Transform for FailInOrder {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let numbers = batch.columns.last().expect("the rows are numbered");
        // A build row without a match has no number, and comes after all probe rows.
        let rows = self.first.lock().as_ref().map_or(batch.rows, |(failed, _)| {
            let numbered = &values::<i64>(numbers)[..batch.rows - numbers.null_count()];
            numbered.partition_point(|number| number <= failed)
        });
        (self.is_due, self.ready) = (rows < batch.rows, Some(batch.slice(0, rows)));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.is_due = true;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        match self.ready.take() {
            None => {
                self.first.lock().take_if(|_| self.is_due).map_or(Ok(None), |(_, error)| Err(error))
            }
            ready => Ok(ready),
        }
    }
}
