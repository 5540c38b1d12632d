//! Holds back the error of a join's build side until a probe row needs that side.

use arrow_array::ArrayRef;
use bellows_batch::Batch;

use super::table::any_null;
use crate::pipeline::Transform;
use crate::{Error, Result};

/// Passes rows on up to the first that has no null key, and then fails.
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
