//! Converts batches to Spark's `UnsafeRow`s, which it outputs as one binary column.

use bellows_plan::{DataType, PhysicalType};
use bellows_vector::{Batch, unsafe_rows};

use crate::Result;
use crate::pipeline::Transform;

pub struct UnsafeRows {
    layouts: Vec<PhysicalType>,
    /// The current batch, and the number of its rows that have been converted.
    current: Option<(Batch, usize)>,
}

impl UnsafeRows {
    pub fn new(types: &[DataType]) -> Self {
        Self { layouts: types.iter().map(DataType::physical).collect(), current: None }
    }
}

impl Transform for UnsafeRows {
    fn push(&mut self, batch: Batch) -> Result<()> {
        self.current = Some((batch, 0));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some((batch, first)) = self.current.take() else { return Ok(None) };
        let written = unsafe_rows(&batch, &self.layouts, first);
        self.current = (first + written.rows < batch.rows).then_some((batch, first + written.rows));
        Ok(Some(written))
    }
}
