//! The leaf operators that read no files: batches supplied by the [`Host`](crate::Host), and
//! Spark's `range`.

use bellows_plan::DataType;
use bellows_vector::{BATCH_ROWS, Batch, primitive};

use crate::Result;
use crate::context::Context;
use crate::pipeline::Source;

pub struct Input {
    pub context: Context,
    /// Which of the host's inputs to read.
    pub index: usize,
    pub types: Vec<DataType>,
}

impl Source for Input {
    fn next(&mut self) -> Result<Option<Batch>> {
        Ok(self.context.host.inputs.next_input(self.index, &self.types)?)
    }
}

pub struct Range {
    pub next: i64,
    pub step: i64,
    /// The number of values still to output.
    pub remaining: u64,
}

impl Source for Range {
    fn next(&mut self) -> Result<Option<Batch>> {
        let rows = self.remaining.min(BATCH_ROWS as u64) as usize;
        let (mut next, step) = (self.next, self.step);
        let values = (0..rows).map(|_| {
            let following = next.wrapping_add(step);
            std::mem::replace(&mut next, following)
        });
        let values: Vec<i64> = values.collect();
        (self.next, self.remaining) = (next, self.remaining - rows as u64);
        Ok((rows > 0).then(|| Batch { columns: vec![primitive(values, None)], rows }))
    }
}
