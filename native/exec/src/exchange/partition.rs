//! The map side of an exchange, which outputs `(partition id, column block)` records.
//!
//! Rows are buffered until they make blocks of a useful size. The blocks are then output as one
//! *run*, in order of partition, or are held and become part of a longer run.

use std::collections::VecDeque;

use arrow_buffer::Buffer;
use bellows_hash::hash_rows;
use bellows_memory::Reservation;
use bellows_plan::{DataType, Metric, Partition as Spec};
use bellows_shuffle::{ColumnCompressor, Partitioner, encode, new_shuffle_block, unsafe_row_bytes};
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
/// The most bytes of blocks to hold, however much memory there is.
const MAX_HELD_BYTES: usize = 256 << 20;

struct Block {
    partition: usize,
    bytes: Vec<u8>,
}

impl Block {
    fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity()
    }
}

pub struct Partition {
    context: Context,
    spec: Spec,
    partitioner: Partitioner,
    input: BatchBuffer,
    /// The partition id of each buffered row.
    partition_ids: Vec<u32>,
    compressors: Vec<ColumnCompressor>,
    /// The encoded size of a row in the last blocks, by which the next blocks are allocated.
    encoded_row_bytes: f64,
    /// The encoded rows that have not been output yet, their size, and its reservation.
    blocks: VecDeque<Block>,
    block_bytes: usize,
    block_memory: Reservation,
    /// Whether `blocks` is a finished run, which pulls must output.
    is_run_finished: bool,
    /// Blocks that were written to disk to free memory, and have not been pulled yet.
    spilled: Option<RunReader>,
}

impl Partition {
    /// `round_robin_start` is passed to [`Partitioner::new`].
    pub fn new(
        context: Context,
        spec: &Spec,
        input: &[DataType],
        round_robin_start: usize,
    ) -> Self {
        let (written, reservation) =
            (&input[..spec.written_columns], context.reservation("a shuffle"));
        Self {
            partitioner: Partitioner::new(spec.count, &spec.partitioning, input, round_robin_start),
            input: BatchBuffer::new(reservation, &context, written, ROW_OVERHEAD),
            partition_ids: Vec::new(),
            compressors: written.iter().map(|_| ColumnCompressor::default()).collect(),
            encoded_row_bytes: 0.0,
            blocks: VecDeque::new(),
            block_bytes: 0,
            block_memory: context.reservation("a shuffle"),
            is_run_finished: false,
            spilled: None,
            spec: spec.clone(),
            context,
        }
    }

    /// Encodes all the buffered rows, and adds them to `blocks`. Works on one column at a time, so
    /// that the values being reordered stay in the CPU cache.
    fn encode_input(&mut self) {
        if self.input.rows() == 0 {
            return;
        }
        let row_bytes = (self.input.bytes() / self.input.rows()).max(1);
        let block_rows = (MAX_BLOCK_BYTES / row_bytes).clamp(1, BATCH_ROWS);
        let batches = self.input.drain();
        let rows = concat_sharing_strings(&self.input.types, batches);
        let (order, starts) = group_rows(&self.partition_ids, self.spec.count);
        self.partition_ids.clear();
        self.context.add(Metric::WrittenRows, rows.rows);
        self.context.add(Metric::WrittenRowBytes, unsafe_row_bytes(&rows, &self.input.types));
        let (mut blocks, mut start) = (Vec::new(), 0);
        // Cut each partition's rows into blocks. A partition ends where the next one starts.
        for (partition, end) in starts[1..].iter().map(|&end| end as usize).enumerate() {
            while start < end {
                let length = block_rows.min(end - start);
                let mut bytes = new_shuffle_block(length, partition);
                let expected_row_bytes = (1.1 * self.encoded_row_bytes).min(row_bytes as f64);
                bytes.reserve_exact((expected_row_bytes * length as f64) as usize);
                blocks.push((start, length, Block { partition, bytes }));
                start += length;
            }
        }
        let (mut encoded, mut compressed) = (Vec::new(), Vec::new());
        let columns = rows.columns.into_iter().zip(&self.input.types);
        for ((column, data_type), compressor) in columns.zip(&mut self.compressors) {
            let column = if self.spec.count == 1 { column } else { gather(&column, &order) };
            for (start, length, block) in &mut blocks {
                let values = column.slice(*start, *length);
                if self.spec.compresses {
                    encoded.clear();
                    encode(&values, data_type.physical(), &mut encoded);
                    compressor.append(&encoded, &mut compressed, &mut block.bytes);
                } else {
                    encode(&values, data_type.physical(), &mut block.bytes);
                }
            }
        }
        let encoded_bytes: usize = blocks.iter().map(|(.., block)| block.bytes.len()).sum();
        self.encoded_row_bytes = encoded_bytes as f64 / rows.rows as f64;
        for (.., block) in blocks {
            self.block_bytes += block.memory_bytes();
            self.blocks.push_back(block);
        }
    }

    /// Ends the run with the buffered rows. The sort is stable, so a partition's rows keep their order.
    fn finish_run(&mut self) {
        self.encode_input();
        self.blocks.make_contiguous().sort_by_key(|block| block.partition);
        self.is_run_finished = true;
    }

    /// Removes the first blocks, and returns them as records.
    fn next_records(&mut self) -> Option<Batch> {
        let (mut partitions, mut views, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
        let bytes_before = self.block_bytes;
        while views.len() < BATCH_ROWS
            && bytes_before - self.block_bytes < MAX_BLOCK_BYTES
            && let Some(block) = self.blocks.pop_front()
        {
            self.block_bytes -= block.memory_bytes();
            partitions.push(block.partition as i32);
            views.push(view(&block.bytes, buffers.len(), 0, block.bytes.len()));
            buffers.push(Buffer::from_vec(block.bytes));
        }
        let rows = views.len();
        let blocks = StringArena::array(views, buffers.into(), None);
        (rows > 0).then(|| Batch { columns: vec![primitive(partitions, None), blocks], rows })
    }

    fn release_memory(&mut self) {
        self.is_run_finished = false;
        self.input.reservation.shrink(0);
        self.block_memory.shrink(0);
    }
}

impl Transform for Partition {
    fn push(&mut self, mut batch: Batch) -> Result<()> {
        let partitions = self.partitioner.partitions(&batch);
        // Any further columns are only partitioning keys, and are not written.
        batch.columns.truncate(self.input.types.len());
        if self.spec.checksum {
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
            (self.spec.count * TARGET_BLOCK_BYTES).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
        let fits = self.input.push(batch);
        // Each buffered row also has a four-byte partition id.
        if fits && self.input.bytes() + 4 * self.input.rows() < limit {
            return Ok(());
        }
        self.encode_input();
        // The input's reservation covers blocks that are output at once. Holding blocks only saves
        // a copy of the shuffle file, so a refusal ends the run, and makes no native operator spill.
        let may_hold = fits && self.spec.holds_blocks && self.block_bytes < MAX_HELD_BYTES;
        if !(may_hold && self.block_memory.resize(self.block_bytes)) {
            self.finish_run();
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.finish_run();
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        if let Some(records) = self.spilled.as_mut().map(Source::next).transpose()?.flatten() {
            return Ok(Some(records));
        }
        self.spilled = None;
        if !self.is_run_finished {
            return Ok(None);
        }
        let records = self.next_records();
        if records.is_none() {
            self.release_memory();
        }
        Ok(records)
    }
}

impl Spill for Partition {
    fn spillable_bytes(&self) -> usize {
        let has_rows = self.input.rows() > 0 || !self.blocks.is_empty();
        if has_rows && self.spilled.is_none() {
            self.input.reservation.size() + self.block_memory.size()
        } else {
            0
        }
    }

    fn spill(&mut self) -> Result<()> {
        self.finish_run();
        let (context, types) = (self.context.clone(), [DataType::Int, DataType::Binary]);
        self.spilled = Some(Run::write_all(&context, &types, || Ok(self.next_records()))?.reader());
        self.release_memory();
        Ok(())
    }
}
