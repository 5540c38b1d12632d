//! Yields one stretch of its input, and then stops it being read.

use bellows_vector::{BATCH_ROWS, Batch};

use crate::Result;
use crate::pipeline::Transform;

pub struct Limit {
    start: usize,
    end: usize,
    seen: usize,
    ready: Option<Batch>,
}

impl Limit {
    pub fn new(start: usize, end: Option<usize>) -> Self {
        Self { start, end: end.unwrap_or(usize::MAX), seen: 0, ready: None }
    }
}

impl Transform for Limit {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let [start, end] =
            [self.start, self.end].map(|row| row.saturating_sub(self.seen).min(batch.rows));
        self.seen += batch.rows;
        self.ready = (start < end).then(|| batch.slice(start, end - start));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.ready.take())
    }

    fn wanted_rows(&self) -> usize {
        if self.seen < self.end { BATCH_ROWS } else { 0 }
    }
}
