//! The two ends of a shuffle or a broadcast. [`Partition`] encodes rows as column blocks, by output
//! partition, and [`Decode`] turns column blocks back into batches.

use arrow_array::cast::AsArray;
use arrow_buffer::Buffer;
use bellows_hash::hash_rows;
use bellows_plan::{DataType, Metric};
use bellows_shuffle::{BlockReader, Partitioner, encode, new_block, unsafe_row_bytes};
use bellows_vector::{
    BATCH_ROWS, Batch, StringArena, concat_sharing_strings, gather, group_rows, primitive, view,
};

use crate::Result;
use crate::batch_buffer::BatchBuffer;
use crate::context::Context;
use crate::pipeline::{Source, Transform};
use crate::spill::{Run, RunReader, Spill};

/// Rows are buffered until there are this many bytes for each partition, on average. The buffer's
/// total size is clamped to the two bounds below.
const TARGET_BLOCK_BYTES: usize = 64 << 10;
const MIN_BUFFER_BYTES: usize = 2 << 20;
const MAX_BUFFER_BYTES: usize = 64 << 20;
/// The largest block, assuming that its rows have the average size. Spark copies a block several
/// times, and needs a memory page that can hold it.
const MAX_BLOCK_BYTES: usize = 1 << 20;
/// The extra bytes reserved for each row: its partition id, its position after grouping by
/// partition, and a rough estimate of its encoded copy.
const ROW_OVERHEAD: usize = 32;

/// The map side of an exchange. Outputs `(partition id, column block)` records.
pub struct Partition {
    context: Context,
    partitioner: Partitioner,
    partition_count: usize,
    input: BatchBuffer,
    /// The partition id of each buffered row.
    partition_ids: Vec<u32>,
    /// Whether the next pull must encode and output the buffered rows.
    should_flush: bool,
    /// Whether to compute `Metric::RowChecksum`.
    checksum: bool,
    /// Blocks that were written to disk to free memory, and have not been pulled yet.
    spilled: Option<RunReader>,
}

impl Partition {
    pub fn new(
        context: Context,
        types: &[DataType],
        partition_count: usize,
        partitioner: Partitioner,
        checksum: bool,
    ) -> Self {
        let input =
            BatchBuffer::new(context.reservation("a shuffle"), &context, types, ROW_OVERHEAD);
        Self {
            context,
            partitioner,
            partition_count,
            input,
            partition_ids: Vec::new(),
            should_flush: false,
            checksum,
            spilled: None,
        }
    }

    /// Encodes all the buffered rows as `(partition id, column block)` records. Works on one column
    /// at a time, so that the values being reordered stay in the CPU cache.
    fn encode_blocks(&mut self) -> Batch {
        let row_bytes = (self.input.bytes() / self.input.rows().max(1)).max(1);
        let block_rows = (MAX_BLOCK_BYTES / row_bytes).clamp(1, BATCH_ROWS);
        let batches = self.input.drain();
        let rows = concat_sharing_strings(&self.input.types, batches);
        let (order, starts) = group_rows(&self.partition_ids, self.partition_count);
        self.partition_ids.clear();
        self.context.add(Metric::WrittenRows, rows.rows);
        self.context.add(Metric::WrittenRowBytes, unsafe_row_bytes(&rows, &self.input.types));
        let (mut partitions, mut blocks, mut start) = (Vec::new(), Vec::new(), 0);
        // Cut each partition's rows into blocks. A partition ends where the next one starts.
        for (partition, end) in starts[1..].iter().map(|&end| end as usize).enumerate() {
            while start < end {
                let length = block_rows.min(end - start);
                partitions.push(partition as i32);
                blocks.push((start, length, new_block(length)));
                start += length;
            }
        }
        for (column, data_type) in rows.columns.into_iter().zip(&self.input.types) {
            let column = if self.partition_count == 1 { column } else { gather(&column, &order) };
            for (start, length, block) in &mut blocks {
                encode(&column.slice(*start, *length), data_type.physical(), block);
            }
        }
        let views = blocks
            .iter()
            .enumerate()
            .map(|(index, (.., block))| view(block, index, 0, block.len()));
        let views = views.collect();
        self.input.reservation.shrink(blocks.iter().map(|(.., block)| block.capacity()).sum());
        let buffers = blocks.into_iter().map(|(.., block)| Buffer::from_vec(block)).collect();
        Batch {
            rows: partitions.len(),
            columns: vec![primitive(partitions, None), StringArena::array(views, buffers, None)],
        }
    }
}

impl Transform for Partition {
    fn push(&mut self, mut batch: Batch) -> Result<()> {
        let partitions = self.partitioner.partitions(&batch);
        // Any further columns are only partitioning keys, and are not written.
        batch.columns.truncate(self.input.types.len());
        if self.checksum {
            // Seeding each row's hash with its partition makes the checksum depend on where the row
            // goes. Summing the hashes makes it independent of the rows' order.
            // The multiplier, 2^64 divided by the golden ratio, spreads the ids over all 64 bits.
            let seed =
                |&partition: &u32| (u64::from(partition) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let mut hashes: Vec<u64> = partitions.iter().map(seed).collect();
            hash_rows(&batch.columns, &self.input.types, &mut hashes);
            self.context
                .add(Metric::RowChecksum, hashes.into_iter().fold(0, u64::wrapping_add) as usize);
        }
        self.partition_ids.extend(partitions);
        let limit =
            (self.partition_count * TARGET_BLOCK_BYTES).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
        // Each buffered row also has a four-byte partition id.
        self.should_flush =
            !self.input.push(batch) || self.input.bytes() + 4 * self.input.rows() >= limit;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.should_flush = true;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        if let Some(blocks) = self.spilled.as_mut().map(Source::next).transpose()?.flatten() {
            return Ok(Some(blocks));
        }
        self.spilled = None;
        if self.input.rows() == 0 {
            self.input.reservation.shrink(0);
        }
        Ok(std::mem::take(&mut self.should_flush).then(|| self.encode_blocks()))
    }
}

impl Spill for Partition {
    fn spillable_bytes(&self) -> usize {
        if self.input.rows() > 0 && self.spilled.is_none() {
            self.input.reservation.size()
        } else {
            0
        }
    }

    fn spill(&mut self) -> Result<()> {
        let (mut blocks, types) = (Some(self.encode_blocks()), [DataType::Int, DataType::Binary]);
        self.spilled = Some(Run::write_all(&self.context, &types, || Ok(blocks.take()))?.reader());
        self.input.reservation.shrink(0);
        Ok(())
    }
}

/// The reading side of an exchange. Merges small blocks into larger batches.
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
                && (rows + BlockReader::rows_in(block)? > BATCH_ROWS || bytes > MIN_BUFFER_BYTES)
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
