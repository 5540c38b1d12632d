//! Reads a join's build side: into a table if that fits, and otherwise into parts on disk.

use std::sync::Arc;

use bellows_batch::Batch;
use bellows_memory::Reservation;
use bellows_plan::DataType;

use super::JoinTable;
use super::shared::{Sought, seek};
use super::table::{HOLDER, any_null};
use crate::Result;
use crate::buffered::Buffered;
use crate::context::Context;
use crate::pipeline::Pipeline;
use crate::spill::{Run, Scatter};

pub enum BuildSide {
    Table(Arc<JoinTable>),
    Spilled(SpilledSide),
}

/// It has at least one row.
pub struct SpilledSide {
    pub types: Vec<DataType>,
    pub parts: Vec<Run>,
    pub has_null_key: bool,
}

impl BuildSide {
    /// `start` is not called if another task has built the table of this `name`.
    pub fn read(
        context: &Context,
        name: Option<u64>,
        (types, keys): (&[DataType], &[usize]),
        start: impl FnOnce() -> Result<Pipeline>,
    ) -> Result<Self> {
        let mut claim = match name.map(|name| seek(name, &*context.host)).transpose()? {
            Some(Sought::Found(table)) => return Ok(Self::Table(table)),
            Some(Sought::Missing(claim)) => claim,
            None => None,
        };
        let mut input = JoinTable::buffer(context, types, keys);
        if claim.is_some() {
            input.reservation = Reservation::new(HOLDER, context.host.shared_budget()?);
        }
        let mut pipeline = start()?;
        while let Some(batch) = pipeline.next()? {
            let mut fits = context.timed(|| input.push(batch));
            if !fits && claim.take().is_some() {
                input.reservation = context.reservation(HOLDER);
                fits = input.fits();
            }
            if !fits {
                return SpilledSide::write(context, input, keys, pipeline).map(Self::Spilled);
            }
        }
        drop(pipeline);
        let table = Arc::new(context.timed(|| JoinTable::index(context, input, keys))?);
        if let Some(claim) = claim {
            claim.fulfil(&table);
        }
        Ok(Self::Table(table))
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
        Ok(Self { types, parts: scatter.finish()?, has_null_key })
    }
}
