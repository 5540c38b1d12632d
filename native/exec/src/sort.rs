//! Sorts its whole input, or keeps only the first rows of the order. What does not fit is written
//! as sorted runs, and merged.

use std::sync::Arc;

use bellows_plan::{DataType, Ranks, SortKey};
use bellows_sort::{KeyColumn, sorted_rows};
use bellows_vector::{BATCH_ROWS, Batch};

use crate::Result;
use crate::buffered::Buffered;
use crate::context::Context;
use crate::pipeline::{Source, Transform};
use crate::spill::{Merge, Run, Spill, SpillFile};
use crate::top_k_prefilter::TopKPrefilter;

/// A sort entry and a row number.
const ROW_OVERHEAD: usize = 20;

pub struct Sort {
    context: Context,
    keys: Vec<SortKey>,
    /// How many rows are still to be yielded, at most.
    limit: usize,
    prefilter: Option<TopKPrefilter>,
    input: Buffered,
    spilled: Option<(Arc<SpillFile>, Vec<Run>)>,
    output: Output,
}

enum Output {
    None,
    Held(Sorted),
    Spilled(Box<dyn Source>),
}

/// Rows, and the order of those that have not been yielded.
struct Sorted(Batch, std::vec::IntoIter<u32>);

impl Sorted {
    fn next(&mut self) -> Option<Batch> {
        let rows: Vec<u32> = self.1.by_ref().take(BATCH_ROWS).collect();
        (!rows.is_empty()).then(|| self.0.gather(&rows))
    }
}

pub fn key_columns<'a>(
    batch: &'a Batch,
    types: &[DataType],
    keys: &[SortKey],
) -> Vec<KeyColumn<'a>> {
    let column =
        |key: &SortKey| KeyColumn::new(&batch.columns[key.column], &types[key.column], *key);
    keys.iter().map(column).collect()
}

impl Sort {
    pub fn new(
        context: &Context,
        types: &[DataType],
        keys: &[SortKey],
        limit: Option<usize>,
    ) -> Self {
        // A nested key is compared as an encoded copy, whose size is not known yet.
        let nested = keys.iter().filter(|key| types[key.column].is_nested()).count();
        let overhead = ROW_OVERHEAD + 64 * nested;
        Self {
            input: Buffered::new(context.reservation("a sort"), context, types, overhead),
            context: context.clone(),
            keys: keys.into(),
            limit: limit.unwrap_or(usize::MAX),
            prefilter: None,
            spilled: None,
            output: Output::None,
        }
    }

    /// Lets it leave out the rows past these ranks.
    pub fn within(mut self, ranks: Option<Ranks>) -> Self {
        self.prefilter =
            ranks.map(|ranks| TopKPrefilter::new(&self.input.types, &self.keys, ranks));
        self
    }

    fn sort(&mut self) -> Result<Sorted> {
        let rows = self.input.take();
        let keys = key_columns(&rows, &self.input.types, &self.keys);
        let order = sorted_rows(&keys, rows.rows, self.limit, &|| {
            self.context.host.task.check_cancelled()
        })?;
        drop(keys);
        Ok(Sorted(rows, order.into_iter()))
    }

    fn write_run(&mut self) -> Result<()> {
        let mut sorted = self.sort()?;
        let (file, runs) = match &mut self.spilled {
            Some(spilled) => spilled,
            none => none.insert((SpillFile::create(&self.context)?, Vec::new())),
        };
        let run = runs.push_mut(Run::new(&self.context, file, &self.input.types));
        std::iter::from_fn(|| sorted.next()).try_for_each(|batch| run.push(batch))
    }
}

impl Transform for Sort {
    fn push(&mut self, mut batch: Batch) -> Result<()> {
        self.prefilter.take_if(|prefilter| prefilter.is_full());
        if let Some(prefilter) = &mut self.prefilter {
            batch = prefilter.filter(batch);
        }
        if batch.rows == 0 {
            return Ok(());
        }
        let mut fits = self.input.push(batch);
        if self.input.rows() / 4 > if fits { self.limit.max(2 * BATCH_ROWS) } else { self.limit } {
            let Sorted(rows, order) = self.sort()?;
            fits = self.input.push(rows.gather(order.as_slice()));
        }
        if fits { Ok(()) } else { self.spill() }
    }

    fn finish(&mut self) -> Result<()> {
        if self.spilled.is_some() {
            self.spill()?;
        }
        self.output = match self.spilled.take() {
            Some((_, runs)) => {
                let Buffered { reservation, types, .. } = &mut self.input;
                let merge = Merge::new(&self.context, reservation, (types, &self.keys), runs)?;
                Output::Spilled(Box::new(merge))
            }
            None => {
                let sorted = self.sort()?;
                self.input.reservation.shrink(sorted.0.bytes() + 4 * sorted.0.rows);
                Output::Held(sorted)
            }
        };
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let batch = match &mut self.output {
            Output::None => return Ok(None),
            Output::Held(sorted) => sorted.next(),
            Output::Spilled(source) => source.next()?,
        };
        let Some(batch) = batch.filter(|_| self.limit > 0) else {
            self.output = Output::None;
            self.input.reservation.shrink(0);
            return Ok(None);
        };
        let rows = batch.rows.min(self.limit);
        self.limit -= rows;
        Ok(Some(batch.slice(0, rows)))
    }
}

impl Spill for Sort {
    fn spillable_bytes(&self) -> usize {
        if matches!(self.output, Output::Spilled(_)) { 0 } else { self.input.reservation.size() }
    }

    fn spill(&mut self) -> Result<()> {
        if let Output::Held(sorted) = &mut self.output {
            let rest = Run::of(&self.context, &self.input.types, || Ok(sorted.next()))?;
            self.output = Output::Spilled(Box::new(rest.reader()));
        } else {
            self.write_run()?;
        }
        self.input.reservation.shrink(0);
        Ok(())
    }
}
