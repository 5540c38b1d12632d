//! Window functions over sorted input: some whole partitions at a time, or one from disk.

mod aggregate;
mod frames;
mod functions;
mod held;
mod spilled;

use bellows_plan::{DataType, Expr, SortKey, Window as Spec};
use bellows_sort::{KeyColumn, changes};
use bellows_vector::Batch;

use self::functions::{Functions, Started};
use self::held::HeldPartitions;
use self::spilled::SpilledPartition;
use crate::Result;
use crate::buffered::Buffered;
use crate::context::Context;
use crate::pipeline::Transform;
use crate::sort::key_columns;
use crate::spill::{Run, Spill};

/// A row's frame, and for each function its state and result.
const ROW_OVERHEAD: usize = 48;

pub struct Window {
    context: Context,
    partition_keys: Vec<SortKey>,
    order: Vec<SortKey>,
    functions: Functions,
    last_row: Option<Batch>,
    /// The partition that has not ended is in one of these.
    input: Buffered,
    overflow: Option<Run>,
    /// What is due, in this order.
    spilled: Option<SpilledPartition>,
    ready: Option<Batch>,
    /// The batch of either that is being yielded.
    started: Option<Started>,
    /// The start of the next partition, which waits while those are under the reservation.
    tail: Option<Batch>,
}

impl Window {
    pub fn new(context: &Context, spec: &Spec, exprs: &[Expr], types: &[DataType]) -> Result<Self> {
        let key = |&column| SortKey { column, descending: false, nulls_first: true };
        let overhead = ROW_OVERHEAD * (1 + spec.functions.len());
        Ok(Self {
            functions: Functions::new(context, spec, exprs, types)?,
            input: Buffered::new(context.reservation("a window"), context, types, overhead),
            context: context.clone(),
            partition_keys: spec.partition_columns.iter().map(key).collect(),
            order: spec.order.clone(),
            last_row: None,
            overflow: None,
            spilled: None,
            ready: None,
            started: None,
            tail: None,
        })
    }

    /// Marks the rows that begin a partition, but for the input's first.
    fn partition_starts(&mut self, batch: &Batch) -> Vec<bool> {
        let keys = |batch| key_columns(batch, &self.input.types, &self.partition_keys);
        let (own, mut starts) = (keys(batch), vec![false; batch.rows]);
        changes(&own, &mut starts);
        let differs = |last| KeyColumn::compare_rows(&keys(last), 0, &own, 0).is_ne();
        starts[0] = self.last_row.as_ref().is_some_and(differs);
        self.last_row = Some(batch.slice(batch.rows - 1, 1));
        starts
    }

    fn extend_partition(&mut self, batch: Batch) -> Result<()> {
        match &mut self.overflow {
            Some(run) => run.push(batch),
            None if self.input.push(batch) => Ok(()),
            None => self.spill(),
        }
    }
}

impl Transform for Window {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let starts = self.partition_starts(&batch);
        let Some(last) = starts.iter().rposition(|&start| start) else {
            return self.extend_partition(batch);
        };
        let mut first = 0;
        if let Some(run) = &mut self.overflow {
            first = starts.iter().position(|&start| start).unwrap_or(last);
            run.push(batch.slice(0, first))?;
        }
        // Less than a batch more, which is about to be passed on.
        let _ = self.input.push(batch.slice(first, last - first));
        self.tail = Some(batch.slice(last, batch.rows - last));
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        let (batch, types) = (self.input.take(), &self.input.types);
        self.spilled =
            self.overflow.take().map(|run| SpilledPartition::new(run, types, &self.order));
        self.ready = Some(batch).filter(|batch| batch.rows > 0);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        while let Some(partition) = &mut self.spilled {
            if let Some(started) = &mut self.started
                && let Some(batch) = self.functions.next(started, partition)?
            {
                return Ok(Some(batch));
            }
            self.started = partition
                .advance()?
                .map(|batch| self.functions.start(batch, partition))
                .transpose()?;
            if self.started.is_none() {
                self.spilled = None;
            }
        }
        if let Some(all) = &self.ready {
            let started = match &mut self.started {
                Some(started) => started,
                none => {
                    let keys = (&self.partition_keys[..], &self.order[..]);
                    let mut partitions = HeldPartitions::new(all, &self.input.types, keys);
                    none.insert(self.functions.start(all.clone(), &mut partitions)?)
                }
            };
            if let Some(batch) = self.functions.next(started, all)? {
                return Ok(Some(batch));
            }
            (self.ready, self.started) = (None, None);
        }
        match self.tail.take() {
            Some(tail) => self.extend_partition(tail)?,
            None if self.input.rows() == 0 => self.input.reservation.shrink(0),
            None => {}
        }
        Ok(None)
    }
}

impl Spill for Window {
    fn spillable_bytes(&self) -> usize {
        if self.input.rows() > 0 { self.input.reservation.size() } else { 0 }
    }

    fn spill(&mut self) -> Result<()> {
        let mut batches = self.input.drain().into_iter();
        self.overflow = Some(Run::of(&self.context, &self.input.types, || Ok(batches.next()))?);
        self.input.reservation.shrink(0);
        Ok(())
    }
}
