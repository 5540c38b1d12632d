//! Yields its input as batches for Spark's cache: each column encoded alone, with its statistics.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use bellows_plan::proto::{StoredBatch, StoredColumn};
use bellows_plan::{DataType, Physical, Value};
use bellows_shuffle::encode;
use bellows_vector::{BATCH_ROWS, Batch, Extremes, build};
use prost::Message;

use crate::Result;
use crate::buffered::Buffered;
use crate::context::Context;
use crate::pipeline::Transform;

/// Smaller batches are merged, within what an operator may always hold.
const MERGED_BYTES: usize = 1 << 20;

pub struct Store {
    input: Buffered,
    is_due: bool,
}

impl Store {
    pub fn new(context: &Context, types: &[DataType]) -> Self {
        Self {
            input: Buffered::new(context.reservation("a cache"), context, types, 0),
            is_due: false,
        }
    }
}

impl Transform for Store {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let fits = self.input.push(batch);
        self.is_due =
            !fits || self.input.rows() > BATCH_ROWS / 2 || self.input.bytes() > MERGED_BYTES;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.is_due = self.input.rows() > 0;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        if !std::mem::take(&mut self.is_due) {
            return Ok(None);
        }
        let batch = self.input.take();
        let columns = batch.columns.iter().zip(&self.input.types).map(stored).collect();
        let message = StoredBatch { rows: batch.rows as u32, columns };
        let column = build(1, None, |_, out| message.encode(out).expect("a vector grows"));
        Ok(Some(Batch { columns: vec![column], rows: 1 }))
    }
}

fn stored((array, data_type): (&ArrayRef, &DataType)) -> StoredColumn {
    let (physical, mut encoded, mut extremes) =
        (data_type.physical(), Vec::new(), Extremes::default());
    encode(array, physical, &mut encoded);
    // Spark skips no batch by the bounds of other types.
    if data_type.is_flat() && *data_type != DataType::Binary {
        extremes.add(array, physical);
    }
    let nan = (extremes.nans > 0).then_some(Value::Floating(f64::NAN));
    let [min, max] = extremes.bounds.map_or([None, None], |bounds| bounds.map(Some));
    let [min, max] = [min.or(nan.clone()), nan.or(max)].map(|own| Some(own?.encode(data_type)));
    let size = match physical {
        Physical::Bytes => array.as_binary_view().lengths().map(|length| 4 + length as usize).sum(),
        _ => array.len() * physical.width(),
    };
    StoredColumn { encoded, nulls: array.null_count() as u32, size: size as u64, min, max }
}
