//! Reads a join's build side into a hash table or, if it does not fit in memory, into partitions on
//! disk.

use std::sync::Arc;

use bellows_memory::Reservation;
use bellows_plan::DataType;
use bellows_vector::Batch;

use super::JoinTable;
use super::shared::{BuildClaim, SharedLookup, find_or_claim};
use super::table::{HOLDER, any_null};
use crate::Result;
use crate::batch_buffer::BatchBuffer;
use crate::context::Context;
use crate::pipeline::Pipeline;
use crate::spill::{SpillPartitioner, StoredRun};

#[derive(Clone)]
pub enum BuildSide {
    Table(Arc<JoinTable>),
    Spilled(Arc<SpilledSide>),
}

/// A build side on disk, partitioned by key. It always has at least one row.
pub struct SpilledSide {
    pub types: Vec<DataType>,
    pub partitions: Vec<StoredRun>,
    pub has_null_key: bool,
}

impl BuildSide {
    /// Runs the pipeline that `start` creates, and collects its rows. `keys` are the key columns.
    ///
    /// Tasks that pass the same `shared_id` share one build side. `start` is not called if another
    /// task has already built it.
    pub fn read(
        context: &Context,
        shared_id: Option<u64>,
        (types, keys): (&[DataType], &[usize]),
        start: impl FnOnce() -> Result<Pipeline>,
    ) -> Result<Self> {
        let claim = match shared_id
            .map(|shared_id| find_or_claim(shared_id, &*context.host.task))
            .transpose()?
        {
            Some(SharedLookup::Found(side)) => return Ok(side),
            Some(SharedLookup::Missing(claim)) => claim,
            None => None,
        };
        let mut input = JoinTable::buffer(context, types, keys);
        let mut is_shared = claim.is_some();
        if is_shared {
            input.reservation = Reservation::new(HOLDER, context.host.task.shared_budget()?);
        }
        let mut pipeline = start()?;
        while let Some(batch) = pipeline.next()? {
            let mut fits = context.timed(|| input.push(batch));
            // The shared budget is full, so try to build a private table in this task's memory.
            if !fits && std::mem::take(&mut is_shared) {
                input.reservation = context.reservation(HOLDER);
                fits = input.fits();
            }
            if !fits {
                let side =
                    Self::Spilled(Arc::new(SpilledSide::write(context, input, keys, pipeline)?));
                return Ok(side.publish(claim));
            }
        }
        drop(pipeline);
        // A table in the task's own memory cannot outlive the task, so it is not shared. Drop the
        // claim now, so that other tasks stop waiting for it.
        let claim = claim.filter(|_| is_shared);
        let table = context.timed(|| JoinTable::build(context, input, keys))?;
        Ok(Self::Table(Arc::new(table)).publish(claim))
    }

    /// Shares this build side with other tasks, if this task has the claim to build it.
    fn publish(self, claim: Option<BuildClaim>) -> Self {
        if let Some(claim) = claim {
            claim.fulfil(&self);
        }
        self
    }
}

impl SpilledSide {
    /// Partitions `buffered_rows`, and then the `rest` of the build side.
    fn write(
        context: &Context,
        mut buffered_rows: BatchBuffer,
        keys: &[usize],
        mut rest: Pipeline,
    ) -> Result<Self> {
        let types = buffered_rows.types.clone();
        let (mut partitioner, mut has_null_key) =
            (SpillPartitioner::new(context, &types, keys, 0)?, false);
        let mut push = |batch: Batch| {
            has_null_key |= any_null(&batch.select_columns(keys)).is_some();
            context.timed(|| partitioner.push(batch))
        };
        buffered_rows.drain().into_iter().try_for_each(&mut push)?;
        drop(buffered_rows);
        while let Some(batch) = rest.next()? {
            push(batch)?;
        }
        let partitions = partitioner.finish()?.into_iter().map(|run| run.stored).collect();
        Ok(Self { types, partitions, has_null_key })
    }
}
