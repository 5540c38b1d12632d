//! Batches that an operator holds, under a reservation.

use bellows_memory::Reservation;
use bellows_plan::DataType;
use bellows_vector::{Batch, array_bytes, compacted, concat};

use crate::context::Context;

/// Rows are numbered in 31 bits.
const MAX_ROWS: usize = 1 << 30;

pub struct Buffered {
    pub types: Vec<DataType>,
    pub reservation: Reservation,
    context: Context,
    /// What the holder will need for each row, besides the row.
    row_overhead: usize,
    batches: Vec<Batch>,
    rows: usize,
    column_bytes: Vec<usize>,
}

impl Buffered {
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

    /// Holds the batch, and says whether there is room for it. If not, the holder must spill.
    #[must_use]
    pub fn push(&mut self, batch: Batch) -> bool {
        for (bytes, column) in self.column_bytes.iter_mut().zip(&batch.columns) {
            *bytes += array_bytes(column);
        }
        self.rows += batch.rows;
        self.batches.push(compacted(batch));
        self.fits()
    }

    pub fn fits(&mut self) -> bool {
        // Joining the batches holds one column twice.
        let copied = self.column_bytes.iter().max().unwrap_or(&0);
        let bytes = self.bytes() + copied + self.rows * self.row_overhead;
        self.context.reserve(&mut self.reservation, bytes) && self.rows < MAX_ROWS
    }

    /// All the batches. The reservation stands until the next push.
    pub fn drain(&mut self) -> Vec<Batch> {
        self.rows = 0;
        self.column_bytes.fill(0);
        std::mem::take(&mut self.batches)
    }

    /// The same, as one batch.
    pub fn take(&mut self) -> Batch {
        let batches = self.drain();
        concat(&self.types, batches)
    }
}
