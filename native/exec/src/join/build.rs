//! Reads a join's build side: into a table if that fits, and otherwise into parts on disk.

use std::sync::Arc;

use bellows_memory::Reservation;
use bellows_plan::DataType;
use bellows_vector::Batch;

use super::JoinTable;
use super::shared::{Claim, Sought, seek};
use super::table::{HOLDER, any_null};
use crate::Result;
use crate::buffered::Buffered;
use crate::context::Context;
use crate::pipeline::Pipeline;
use crate::spill::{Scatter, StoredRun};

#[derive(Clone)]
pub enum BuildSide {
    Table(Arc<JoinTable>),
    Spilled(Arc<SpilledSide>),
}

/// It has at least one row.
pub struct SpilledSide {
    pub types: Vec<DataType>,
    pub parts: Vec<StoredRun>,
    pub has_null_key: bool,
}

impl BuildSide {
    /// `start` is not called if another task has read the side of this `name`.
    pub fn read(
        context: &Context,
        name: Option<u64>,
        (types, keys): (&[DataType], &[usize]),
        start: impl FnOnce() -> Result<Pipeline>,
    ) -> Result<Self> {
        let claim = match name.map(|name| seek(name, &*context.host.task)).transpose()? {
            Some(Sought::Found(side)) => return Ok(side),
            Some(Sought::Missing(claim)) => claim,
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
            if !fits && std::mem::take(&mut is_shared) {
                input.reservation = context.reservation(HOLDER);
                fits = input.fits();
            }
            if !fits {
                let side =
                    Self::Spilled(Arc::new(SpilledSide::write(context, input, keys, pipeline)?));
                return Ok(side.offered(claim));
            }
        }
        drop(pipeline);
        // A table in the task's own memory ends with the task, so the others need not wait for it.
        let claim = claim.filter(|_| is_shared);
        let table = context.timed(|| JoinTable::index(context, input, keys))?;
        Ok(Self::Table(Arc::new(table)).offered(claim))
    }

    fn offered(self, claim: Option<Claim>) -> Self {
        if let Some(claim) = claim {
            claim.fulfil(&self);
        }
        self
    }
}

impl SpilledSide {
    fn write(
        context: &Context,
        mut held: Buffered,
        keys: &[usize],
        mut rest: Pipeline,
    ) -> Result<Self> {
        let types = held.types.clone();
        let (mut scatter, mut has_null_key) = (Scatter::new(context, &types, keys, 0)?, false);
        let mut push = |batch: Batch| {
            has_null_key |= any_null(&batch.pick(keys)).is_some();
            context.timed(|| scatter.push(batch))
        };
        held.drain().into_iter().try_for_each(&mut push)?;
        drop(held);
        while let Some(batch) = rest.next()? {
            push(batch)?;
        }
        let parts = scatter.finish()?.into_iter().map(|run| run.stored).collect();
        Ok(Self { types, parts, has_null_key })
    }
}
