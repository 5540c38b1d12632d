//! A run is a sequence of rows in a spill file. It is stored as column blocks, which can be read in
//! order or looked up by row number.

use std::ops::Range;
use std::sync::Arc;

use bellows_plan::{DataType, Metric};
use bellows_shuffle::{BlockReader, encode, new_block};
use bellows_vector::{BATCH_ROWS, Batch};

use super::file::{Record, SpillFile};
use crate::Result;
use crate::context::Context;
use crate::pipeline::Source;

#[derive(Clone)]
struct Block {
    record: Record,
    /// The numbers of the block's rows within the run.
    rows: Range<usize>,
    /// The block's size in memory, as a batch.
    bytes: usize,
}

/// A run that is not tied to a task, so that any task of the process can open it.
#[derive(Clone)]
pub struct StoredRun {
    file: Arc<SpillFile>,
    types: Arc<[DataType]>,
    blocks: Vec<Block>,
}

impl StoredRun {
    pub fn open(&self, context: &Context) -> Run {
        Run { context: context.clone(), stored: self.clone() }
    }
}

/// A run that one task is writing or reading.
#[derive(Clone)]
pub struct Run {
    context: Context,
    pub stored: StoredRun,
}

impl Run {
    pub fn new(context: &Context, file: &Arc<SpillFile>, types: &[DataType]) -> Self {
        StoredRun { file: file.clone(), types: types.into(), blocks: Vec::new() }.open(context)
    }

    /// Writes all the batches that `next` returns to a run in a new file.
    pub fn write_all(
        context: &Context,
        types: &[DataType],
        mut next: impl FnMut() -> Result<Option<Batch>>,
    ) -> Result<Self> {
        let mut run = Self::new(context, &SpillFile::create(context)?, types);
        while let Some(batch) = next()? {
            run.push(batch)?;
        }
        Ok(run)
    }

    /// The largest size of a block, unless it has only one row. Several blocks fit in an operator's
    /// working memory.
    pub fn block_bytes(context: &Context) -> usize {
        context.budget.working_bytes() / 8
    }

    pub fn rows(&self) -> usize {
        self.stored.blocks.last().map_or(0, |block| block.rows.end)
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        let mut rest = Some(batch).filter(|batch| batch.rows > 0);
        while let Some(batch) = rest {
            let first;
            (first, rest) = batch.split(BATCH_ROWS, Self::block_bytes(&self.context));
            let (mut block, bytes) = (new_block(first.rows), first.bytes());
            for (column, data_type) in first.columns.iter().zip(self.stored.types.iter()) {
                encode(column, data_type.physical(), &mut block);
            }
            let record = self.stored.file.write(&self.context, &block)?;
            let rows = self.rows()..self.rows() + first.rows;
            self.stored.blocks.push(Block { record, rows, bytes });
            self.context.add(Metric::SpilledBytes, bytes);
        }
        Ok(())
    }

    fn decode(&self, blocks: &[Block]) -> Result<Batch> {
        let mut reader = BlockReader::new(&self.stored.types);
        for block in blocks {
            reader.read(&self.stored.file.read(&self.context, block.record)?)?;
        }
        Ok(reader.take())
    }

    /// Reads the blocks that contain any of these rows. Each comes with the number of its first
    /// row.
    pub fn covering(&self, rows: Range<usize>) -> impl Iterator<Item = Result<(usize, Batch)>> {
        let first = self.stored.blocks.partition_point(|block| block.rows.end <= rows.start);
        self.stored.blocks[first..]
            .iter()
            .take_while(move |block| block.rows.start.max(rows.start) < rows.end)
            .map(|block| Ok((block.rows.start, self.decode(std::slice::from_ref(block))?)))
    }

    pub fn reader(self) -> RunReader {
        RunReader { run: self, next: 0 }
    }
}

/// Reads a run in order, and merges small blocks into batches of up to a full block's size. Never
/// returns an empty batch.
pub struct RunReader {
    run: Run,
    /// The index of the next block to read.
    next: usize,
}

impl RunReader {
    pub fn is_at_end(&self) -> bool {
        self.next == self.run.stored.blocks.len()
    }
}

impl Source for RunReader {
    fn next(&mut self) -> Result<Option<Batch>> {
        let unread = &self.run.stored.blocks[self.next..];
        let Some(first) = unread.first() else { return Ok(None) };
        let (limit, mut bytes) = (Run::block_bytes(&self.run.context), 0);
        let fitting = unread.iter().take_while(|block| {
            bytes += block.bytes;
            bytes <= limit && block.rows.end - first.rows.start <= BATCH_ROWS
        });
        let count = fitting.count().max(1);
        self.next += count;
        self.run.decode(&unread[..count]).map(Some)
    }
}
