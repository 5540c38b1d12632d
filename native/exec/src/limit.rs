//! `LIMIT` and `OFFSET`: outputs the input rows from `start` up to `end`, and then stops reading
//! the input.

use bellows_vector::{BATCH_ROWS, Batch};

use crate::Result;
use crate::pipeline::Transform;

pub struct Limit {
    start: usize,
    end: usize,
    /// The number of input rows so far.
    input_rows: usize,
    output: Option<Batch>,
}

impl Limit {
    pub fn new(start: usize, end: Option<usize>) -> Self {
        Self { start, end: end.unwrap_or(usize::MAX), input_rows: 0, output: None }
    }
}

impl Transform for Limit {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let [start, end] =
            [self.start, self.end].map(|row| row.saturating_sub(self.input_rows).min(batch.rows));
        self.input_rows += batch.rows;
        self.output = (start < end).then(|| batch.slice(start, end - start));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.output.take())
    }

    fn wanted_rows(&self) -> usize {
        if self.input_rows < self.end { BATCH_ROWS } else { 0 }
    }
}
