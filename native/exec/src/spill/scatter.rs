//! Divides rows among runs by their keys. Rows with equal keys keep their order.

use bellows_hash::hash_rows;
use bellows_plan::DataType;
use bellows_vector::{Batch, compacted, concat, group_rows};

use super::{Run, SpillFile};
use crate::Result;
use crate::context::Context;

const PART_BITS: u32 = 5;

/// It holds no more than an operator's working memory, and reserves nothing, as it is used while
/// Spark waits for memory.
pub struct Scatter {
    types: Vec<DataType>,
    keys: Vec<usize>,
    depth: usize,
    parts: Vec<Run>,
    pending: Vec<Batch>,
    pending_bytes: usize,
    limit: usize,
}

impl Scatter {
    /// Each `depth` divides keys in its own way, so that a part can be divided again.
    pub fn new(
        context: &Context,
        types: &[DataType],
        keys: &[usize],
        depth: usize,
    ) -> Result<Self> {
        Ok(Self {
            parts: vec![Run::new(context, &SpillFile::create(context)?, types); 1 << PART_BITS],
            types: types.into(),
            keys: keys.into(),
            depth,
            pending: Vec::new(),
            pending_bytes: 0,
            limit: context.budget.working_bytes(),
        })
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        // A row's hash, part and place, and the structs of a batch's arrays.
        self.pending_bytes += batch.bytes() + 16 * batch.rows + 128 * batch.columns.len();
        self.pending.push(compacted(batch));
        if self.pending_bytes > self.limit { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let rows = concat(&self.types, std::mem::take(&mut self.pending));
        self.pending_bytes = 0;
        let types: Vec<DataType> = self.keys.iter().map(|&key| self.types[key].clone()).collect();
        let seed = (self.depth as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut hashes = vec![seed; rows.rows];
        hash_rows(&rows.pick(&self.keys), &types, &mut hashes);
        let parts: Vec<u32> = hashes.iter().map(|hash| (hash >> (64 - PART_BITS)) as u32).collect();
        let (order, starts) = group_rows(&parts, self.parts.len());
        for (part, range) in self.parts.iter_mut().zip(starts.windows(2)) {
            part.push(rows.gather(&order[range[0] as usize..range[1] as usize]))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        self.flush()?;
        Ok(self.parts)
    }
}
