//! Encodes batches for Spark's in-memory cache. Each column is encoded separately, with its
//! statistics, and each output row is one serialised `StoredBatch`.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use bellows_plan::proto::{StoredBatch, StoredColumn};
use bellows_plan::{DataType, PhysicalType, Value};
use bellows_shuffle::encode;
use bellows_vector::{BATCH_ROWS, Batch, MinMax, build};
use prost::Message;

use crate::Result;
use crate::batch_buffer::BatchBuffer;
use crate::context::Context;
use crate::pipeline::Transform;

/// Batches are merged until they pass this size, which is within an operator's working memory.
const MERGED_BYTES: usize = 1 << 20;

pub struct Store {
    input: BatchBuffer,
    /// Whether the next pull must encode and output the buffered rows.
    should_flush: bool,
}

impl Store {
    pub fn new(context: &Context, types: &[DataType]) -> Self {
        Self {
            input: BatchBuffer::new(context.reservation("a cache"), context, types, 0),
            should_flush: false,
        }
    }
}

impl Transform for Store {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let fits = self.input.push(batch);
        self.should_flush =
            !fits || self.input.rows() > BATCH_ROWS / 2 || self.input.bytes() > MERGED_BYTES;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.should_flush = self.input.rows() > 0;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        if !std::mem::take(&mut self.should_flush) {
            return Ok(None);
        }
        let batch = self.input.take();
        let columns = batch.columns.iter().zip(&self.input.types).map(encode_column).collect();
        let message = StoredBatch { rows: batch.rows as u32, columns };
        let column = build(1, None, |_, out| message.encode(out).expect("a vector grows"));
        Ok(Some(Batch { columns: vec![column], rows: 1 }))
    }
}

fn encode_column((array, data_type): (&ArrayRef, &DataType)) -> StoredColumn {
    let (physical, mut encoded, mut extremes) =
        (data_type.physical(), Vec::new(), MinMax::default());
    encode(array, physical, &mut encoded);
    // Spark never skips a cached batch by the bounds of a binary or nested column.
    if data_type.is_flat() && *data_type != DataType::Binary {
        extremes.add(array, physical);
    }
    // Spark orders NaN above every other value.
    let nan = (extremes.nans > 0).then_some(Value::Floating(f64::NAN));
    let [min, max] = extremes.bounds.map_or([None, None], |bounds| bounds.map(Some));
    let [min, max] = [min.or(nan.clone()), nan.or(max)].map(|bound| Some(bound?.encode(data_type)));
    // The size that Spark's own cache would report, which includes a four-byte length per string.
    let size = match physical {
        PhysicalType::Bytes => {
            array.as_binary_view().lengths().map(|length| 4 + length as usize).sum()
        }
        _ => array.len() * physical.width(),
    };
    StoredColumn { encoded, nulls: array.null_count() as u32, size: size as u64, min, max }
}
