//! Hash-partitions rows into runs on disk. Rows with equal keys keep their order.

use bellows_hash::hash_rows;
use bellows_plan::DataType;
use bellows_vector::{Batch, compacted, concat, group_rows};

use super::{Run, SpillFile};
use crate::Result;
use crate::context::Context;

/// The number of hash bits that choose a partition.
const PARTITION_BITS: u32 = 5;

/// Buffers about an operator's working memory at most, and reserves nothing, because it runs during
/// spills, while Spark is waiting for memory.
pub struct SpillPartitioner {
    types: Vec<DataType>,
    keys: Vec<usize>,
    depth: usize,
    partitions: Vec<Run>,
    pending: Vec<Batch>,
    pending_bytes: usize,
    /// The size at which the pending batches are written out.
    flush_bytes: usize,
}

impl SpillPartitioner {
    /// `depth` is how many times the rows have been partitioned already. It seeds the hash, so that
    /// partitioning a partition again spreads its keys.
    pub fn new(
        context: &Context,
        types: &[DataType],
        keys: &[usize],
        depth: usize,
    ) -> Result<Self> {
        Ok(Self {
            partitions: vec![
                Run::new(context, &SpillFile::create(context)?, types);
                1 << PARTITION_BITS
            ],
            types: types.into(),
            keys: keys.into(),
            depth,
            pending: Vec::new(),
            pending_bytes: 0,
            flush_bytes: context.budget.working_bytes(),
        })
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        // Also count each row's hash, partition and position (16 bytes), and each array's struct
        // (about 128).
        self.pending_bytes += batch.bytes() + 16 * batch.rows + 128 * batch.columns.len();
        self.pending.push(compacted(batch));
        if self.pending_bytes > self.flush_bytes { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let rows = concat(&self.types, std::mem::take(&mut self.pending));
        self.pending_bytes = 0;
        let types: Vec<DataType> = self.keys.iter().map(|&key| self.types[key].clone()).collect();
        // The multiplier, 2^64 over the golden ratio, spreads a small depth over all 64 bits.
        let seed = (self.depth as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut hashes = vec![seed; rows.rows];
        hash_rows(&rows.select_columns(&self.keys), &types, &mut hashes);
        let partition_ids: Vec<u32> =
            hashes.iter().map(|hash| (hash >> (64 - PARTITION_BITS)) as u32).collect();
        let (order, starts) = group_rows(&partition_ids, self.partitions.len());
        for (partition, range) in self.partitions.iter_mut().zip(starts.windows(2)) {
            partition.push(rows.gather(&order[range[0] as usize..range[1] as usize]))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        self.flush()?;
        Ok(self.partitions)
    }
}
