//! Packs columns into one column of blocks before a Spark operator, such as a Python function, and
//! unpacks them after it. Spark then pays to convert only the columns that it reads.

use std::collections::VecDeque;

use arrow_array::cast::AsArray;
use arrow_buffer::NullBuffer;
use bellows_plan::DataType;
use bellows_shuffle::{BlockReader, CorruptBlock, encode, new_block};
use bellows_vector::{Batch, build};

use crate::Result;
use crate::pipeline::Transform;

/// Replaces a batch's leading columns with one binary column. That column's first row holds the
/// replaced columns as one column block, and its other rows are null.
pub struct PackColumns {
    /// The types of the leading columns, which go into the block.
    pub types: Vec<DataType>,
    pub output: Option<Batch>,
}

impl Transform for PackColumns {
    fn push(&mut self, mut batch: Batch) -> Result<()> {
        let only_first_row: NullBuffer = (0..batch.rows).map(|row| row == 0).collect();
        let blocks = build(batch.rows, Some(only_first_row), |_, out| {
            out.extend(new_block(batch.rows));
            for (column, data_type) in batch.columns.iter().zip(&self.types) {
                encode(column, data_type.physical(), out);
            }
        });
        batch.columns.splice(..self.types.len(), [blocks]);
        self.output = Some(batch);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.output.take())
    }
}

/// Reverses [`PackColumns`]. Spark may have cut the batches differently in between, so the decoded
/// rows are lined up with the input rows by counting.
pub struct UnpackColumns {
    reader: BlockReader,
    /// Rows decoded from blocks, which wait for the input rows that have their other columns.
    decoded: VecDeque<Batch>,
    input: Option<Batch>,
}

impl UnpackColumns {
    pub fn new(types: &[DataType]) -> Self {
        Self { reader: BlockReader::new(types), decoded: VecDeque::new(), input: None }
    }
}

impl Transform for UnpackColumns {
    fn push(&mut self, mut batch: Batch) -> Result<()> {
        for block in batch.columns.remove(0).as_binary_view().iter().flatten() {
            self.reader.read(block)?;
            self.decoded.push_back(self.reader.take());
        }
        self.input = Some(batch);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some(input) = self.input.take() else { return Ok(None) };
        let decoded = self.decoded.pop_front().ok_or(CorruptBlock)?;
        let rows = input.rows.min(decoded.rows);
        let rest =
            |batch: &Batch| (rows < batch.rows).then(|| batch.slice(rows, batch.rows - rows));
        self.input = rest(&input);
        rest(&decoded).into_iter().for_each(|rest| self.decoded.push_front(rest));
        let columns = [decoded, input].into_iter().flat_map(|batch| batch.slice(0, rows).columns);
        Ok(Some(Batch { columns: columns.collect(), rows }))
    }
}
