//! Batches that an operator holds, under a reservation.

use arrow_array::cast::AsArray;
use bellows_batch::{Batch, concat, retained_bytes};
use bellows_memory::Reservation;
use bellows_plan::DataType;

use crate::context::Context;
use crate::{Error, Result};

pub struct Buffered {
    pub types: Vec<DataType>,
    holder: &'static str,
    context: Context,
    reservation: Reservation,
    /// What the holder will need for each row, besides the row.
    row_overhead: usize,
    batches: Vec<Batch>,
    rows: usize,
    bytes: usize,
}

impl Buffered {
    pub fn new(
        holder: &'static str,
        context: &Context,
        types: &[DataType],
        row_overhead: usize,
    ) -> Self {
        let (context, reservation) =
            (context.clone(), Reservation::new(holder, context.budget.clone()));
        Self {
            types: types.into(),
            holder,
            context,
            reservation,
            row_overhead,
            batches: Vec::new(),
            rows: 0,
            bytes: 0,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn peak_bytes(&self) -> usize {
        self.reservation.peak()
    }

    /// The batch is held even if its memory is refused, so that the holder may write it out.
    pub fn push(&mut self, mut batch: Batch) -> Result<()> {
        for (column, data_type) in batch.columns.iter_mut().zip(&self.types) {
            // A few strings must not keep whole pages alive.
            if let Some(strings) = column.as_binary_view_opt()
                && let held @ 1.. =
                    strings.data_buffers().iter().map(|buffer| buffer.len()).sum::<usize>()
                && held > 2 * strings.total_buffer_bytes_used()
            {
                let own = Batch { columns: vec![column.clone()], rows: batch.rows };
                *column = concat(std::slice::from_ref(data_type), vec![own]).columns.remove(0);
            }
        }
        self.rows += batch.rows;
        self.bytes += retained_bytes(&batch);
        self.batches.push(batch);
        if self.rows > i32::MAX as usize {
            return Err(Error::TooManyRows(self.holder));
        }
        Ok(self
            .context
            .reserve(&mut self.reservation, self.bytes + self.rows * self.row_overhead)?)
    }

    /// All the rows as one batch. The reservation stands until the next push.
    pub fn take(&mut self) -> Batch {
        (self.rows, self.bytes) = (0, 0);
        concat(&self.types, std::mem::take(&mut self.batches))
    }
}
