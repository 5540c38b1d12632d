//! Buffers an operator's input batches, and reserves the memory that they take.

use bellows_memory::Reservation;
use bellows_plan::DataType;
use bellows_vector::{Batch, array_bytes, compacted, concat};

use crate::context::Context;

/// The most rows to buffer. Row numbers must fit in 31 bits.
const MAX_ROWS: usize = 1 << 30;

pub struct BatchBuffer {
    pub types: Vec<DataType>,
    pub reservation: Reservation,
    context: Context,
    /// The extra bytes that the operator will need for each row, such as a sort entry.
    row_overhead: usize,
    batches: Vec<Batch>,
    rows: usize,
    /// The size of each column, summed over all the batches.
    column_bytes: Vec<usize>,
}

impl BatchBuffer {
    pub fn new(
        reservation: Reservation,
        context: &Context,
        types: &[DataType],
        row_overhead: usize,
    ) -> Self {
        Self {
            types: types.into(),
            reservation,
            context: context.clone(),
            row_overhead,
            batches: Vec::new(),
            rows: 0,
            column_bytes: vec![0; types.len()],
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.column_bytes.iter().sum()
    }

    /// Adds the batch, and returns whether the buffer still fits in memory. The batch is added
    /// either way, so the operator must spill if this returns false.
    #[must_use]
    pub fn push(&mut self, batch: Batch) -> bool {
        let batch = compacted(batch);
        for (bytes, column) in self.column_bytes.iter_mut().zip(&batch.columns) {
            *bytes += array_bytes(column);
        }
        self.rows += batch.rows;
        self.batches.push(batch);
        self.fits()
    }

    /// Resizes the reservation to cover the buffered rows, and returns whether that succeeded.
    pub fn fits(&mut self) -> bool {
        // `take` concatenates one column at a time, so the largest column briefly exists twice.
        let largest_column = self.column_bytes.iter().max().unwrap_or(&0);
        let bytes = self.bytes() + largest_column + self.rows * self.row_overhead;
        self.context.reserve(&mut self.reservation, bytes) && self.rows < MAX_ROWS
    }

    /// Removes and returns all the batches. The reservation keeps its size until the next push.
    pub fn drain(&mut self) -> Vec<Batch> {
        self.rows = 0;
        self.column_bytes.fill(0);
        std::mem::take(&mut self.batches)
    }

    /// Like [`Self::drain`], but concatenates the batches into one.
    pub fn take(&mut self) -> Batch {
        let batches = self.drain();
        concat(&self.types, batches)
    }
}
