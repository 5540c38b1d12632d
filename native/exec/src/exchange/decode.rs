//! The reading side of an exchange, which decodes column blocks, and merges small ones into larger
//! batches.

use arrow_array::cast::AsArray;
use bellows_plan::DataType;
use bellows_shuffle::{BlockHeader, BlockReader};
use bellows_vector::{BATCH_ROWS, Batch};

use crate::Result;
use crate::pipeline::Transform;

/// No further block is merged into a batch of this size.
const MAX_MERGED_BYTES: usize = 2 << 20;

pub struct Decode {
    reader: BlockReader,
    /// The current batch of blocks, and the index of the next block to decode.
    blocks: Option<(Batch, usize)>,
    is_finished: bool,
}

impl Decode {
    pub fn new(types: &[DataType]) -> Self {
        Self { reader: BlockReader::new(types), blocks: None, is_finished: false }
    }
}

impl Transform for Decode {
    fn push(&mut self, batch: Batch) -> Result<()> {
        self.blocks = Some((batch, 0));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.is_finished = true;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        while let Some((blocks, next)) =
            self.blocks.as_mut().filter(|(blocks, next)| *next < blocks.rows)
        {
            let block = blocks.columns[0].as_binary_view().value(*next);
            let (rows, bytes) = self.reader.pending();
            if rows > 0
                && (rows + BlockHeader::of(block)?.rows > BATCH_ROWS || bytes > MAX_MERGED_BYTES)
            {
                return Ok(Some(self.reader.take()));
            }
            self.reader.read(block)?;
            *next += 1;
        }
        let (pending_rows, _) = self.reader.pending();
        Ok((self.is_finished && pending_rows > 0).then(|| self.reader.take()))
    }
}
