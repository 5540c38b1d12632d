//! Spark's `WindowExec`: computes window functions over sorted input.
//!
//! Rows are buffered until their partition ends. The operator then processes all the complete
//! partitions in memory together, or one large partition from disk.

mod aggregate;
mod evaluate;
mod frames;
mod functions;
mod in_memory;
mod spilled;

use bellows_plan::{DataType, Expr, SortKey, Window as Spec};
use bellows_sort::{KeyColumn, key_columns, mark_key_changes};
use bellows_vector::Batch;

use self::functions::{Functions, PreparedBatch};
use self::in_memory::InMemoryPartitions;
use self::spilled::SpilledPartition;
use crate::Result;
use crate::batch_buffer::BatchBuffer;
use crate::context::Context;
use crate::pipeline::Transform;
use crate::spill::{Run, Spill};

/// The extra bytes reserved for each row: this many for its frame, and as many again for each
/// function's state and result.
const ROW_OVERHEAD: usize = 48;

pub struct Window {
    context: Context,
    partition_keys: Vec<SortKey>,
    order: Vec<SortKey>,
    functions: Functions,
    /// The last row of the previous input batch, to tell whether the next batch starts a partition.
    last_row: Option<Batch>,
    /// The rows of the unfinished partition, unless it has spilled.
    input: BatchBuffer,
    /// The rows of the unfinished partition, once it has spilled.
    spill_run: Option<Run>,
    /// A complete partition on disk, which is output first.
    spilled: Option<SpilledPartition>,
    /// Complete partitions in memory, which are output next.
    complete: Option<Batch>,
    /// The batch being output, from either of the two fields above.
    prepared: Option<PreparedBatch>,
    /// The first rows of the next partition. They move to `input` only after the complete
    /// partitions have been output, because those partitions use `input`'s reservation until then.
    next_partition_rows: Option<Batch>,
}

impl Window {
    pub fn new(context: &Context, spec: &Spec, exprs: &[Expr], types: &[DataType]) -> Result<Self> {
        let key = |&column| SortKey { column, descending: false, nulls_first: true };
        let overhead = ROW_OVERHEAD * (1 + spec.functions.len());
        Ok(Self {
            functions: Functions::new(context, spec, exprs, types)?,
            input: BatchBuffer::new(context.reservation("a window"), context, types, overhead),
            context: context.clone(),
            partition_keys: spec.partition_columns.iter().map(key).collect(),
            order: spec.order.clone(),
            last_row: None,
            spill_run: None,
            spilled: None,
            complete: None,
            prepared: None,
            next_partition_rows: None,
        })
    }

    /// Returns, for each row, whether it starts a partition. The very first input row is not
    /// marked.
    fn partition_starts(&mut self, batch: &Batch) -> Vec<bool> {
        let keys = |batch| key_columns(batch, &self.input.types, &self.partition_keys);
        let (batch_keys, mut starts) = (keys(batch), vec![false; batch.rows]);
        mark_key_changes(&batch_keys, &mut starts);
        let differs = |last| KeyColumn::compare_rows(&keys(last), 0, &batch_keys, 0).is_ne();
        starts[0] = self.last_row.as_ref().is_some_and(differs);
        self.last_row = Some(batch.slice(batch.rows - 1, 1));
        starts
    }

    /// Adds rows to the unfinished partition, and spills it if they do not fit.
    fn extend_partition(&mut self, batch: Batch) -> Result<()> {
        match &mut self.spill_run {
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
        // The rows before `last` complete their partitions. If the unfinished partition has
        // spilled, its remaining rows, those before `first`, follow it to disk.
        let mut first = 0;
        if let Some(run) = &mut self.spill_run {
            first = starts.iter().position(|&start| start).unwrap_or(last);
            run.push(batch.slice(0, first))?;
        }
        // Ignore a refusal: this adds less than a batch, and the rows are about to be output.
        let _ = self.input.push(batch.slice(first, last - first));
        self.next_partition_rows = Some(batch.slice(last, batch.rows - last));
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        let (batch, types) = (self.input.take(), &self.input.types);
        self.spilled =
            self.spill_run.take().map(|run| SpilledPartition::new(run, types, &self.order));
        self.complete = Some(batch).filter(|batch| batch.rows > 0);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        while let Some(partition) = &mut self.spilled {
            if let Some(prepared) = &mut self.prepared
                && let Some(batch) = self.functions.next(prepared, partition)?
            {
                return Ok(Some(batch));
            }
            self.prepared = partition
                .advance()?
                .map(|batch| self.functions.prepare(batch, partition))
                .transpose()?;
            if self.prepared.is_none() {
                self.spilled = None;
            }
        }
        if let Some(complete) = &self.complete {
            let prepared = match &mut self.prepared {
                Some(prepared) => prepared,
                none => {
                    let keys = (&self.partition_keys[..], &self.order[..]);
                    let mut partitions = InMemoryPartitions::new(complete, &self.input.types, keys);
                    none.insert(self.functions.prepare(complete.clone(), &mut partitions)?)
                }
            };
            if let Some(batch) = self.functions.next(prepared, complete)? {
                return Ok(Some(batch));
            }
            (self.complete, self.prepared) = (None, None);
        }
        match self.next_partition_rows.take() {
            Some(next_partition_rows) => self.extend_partition(next_partition_rows)?,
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
        self.spill_run =
            Some(Run::write_all(&self.context, &self.input.types, || Ok(batches.next()))?);
        self.input.reservation.shrink(0);
        Ok(())
    }
}
