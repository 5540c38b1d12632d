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
    /// The distance of each row of a batch from its first row. Empty at first.
    pub offsets: Vec<i64>,
}

impl Source for Range {
    fn next(&mut self) -> Result<Option<Batch>> {
        let rows = self.remaining.min(BATCH_ROWS as u64) as usize;
        let (first, step) = (self.next, self.step);
        // Adding offsets is vectorised, whereas AVX2 cannot multiply 64-bit integers.
        let missing = self.offsets.len()..rows;
        self.offsets.extend(missing.map(|row| step.wrapping_mul(row as i64)));
        let values: Vec<i64> =
            self.offsets[..rows].iter().map(|&offset| first.wrapping_add(offset)).collect();
        self.next = first.wrapping_add(step.wrapping_mul(rows as i64));
        self.remaining -= rows as u64;
        Ok((rows > 0).then(|| Batch { columns: vec![primitive(values, None)], rows }))
    }
}
