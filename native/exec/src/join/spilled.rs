//! A grace hash join, for a build side that is on disk. The probe side is partitioned by key in the
//! same way, and each pair of partitions is joined separately.
//!
//! A build partition that does not fit in memory is partitioned again. If that cannot help, because
//! most of its rows have one key, it is joined in rounds. Each round loads as many build rows as
//! fit, and reads all the partition's probe rows again.

use std::sync::Arc;

use arrow_array::Array;
use bellows_plan::{DataType, Expr, Join};
use bellows_vector::{Batch, gather_nullable, primitive, values};

use super::delayed_errors::FirstFailure;
use super::probe::{ProbeOperator, RoundState};
use super::{JoinTable, SpilledSide, output_columns};
use crate::context::Context;
use crate::pipeline::{Source, Transform};
use crate::spill::{Run, RunReader, SpillPartitioner};
use crate::{Error, Result};

/// The build rows and the probe rows of one partition.
struct Partition {
    build: Run,
    probe: Run,
    /// How many times these rows have been repartitioned.
    depth: usize,
    /// Whether partitioning these rows again is likely to make them smaller.
    may_repartition: bool,
}

/// The join of one table in memory with a partition's probe rows.
struct Round {
    table: Arc<JoinTable>,
    operator: ProbeOperator,
    /// The probe rows still to push, or `None` once there are no more.
    probe: Option<RunReader>,
    /// If more rounds follow: the remaining build rows, and the probe rows to read again.
    rest: Option<(RunReader, Run)>,
}

pub struct SpilledJoin {
    context: Context,
    join: Join,
    exprs: Vec<Expr>,
    build: Arc<SpilledSide>,
    /// The probe side's column types. If the order must be kept, a last column holds the probe
    /// row's number.
    probe_types: Vec<DataType>,
    /// The output columns, as indices into the columns of [`ProbeOperator`] followed by those of
    /// the build side.
    output_indices: Vec<usize>,
    /// Partitions the probe side. `None` once that side has ended.
    partitioner: Option<SpillPartitioner>,
    /// The number of probe rows so far. Counted only if the order must be kept.
    probe_rows: i64,
    /// The partitions that remain to be joined.
    partitions: Vec<Partition>,
    round: Option<Round>,
    rounds_started: i64,
    /// The earliest probe row that has failed. Used only if the order must be kept.
    pub first_failure: FirstFailure,
}

impl SpilledJoin {
    /// Unless the join may reorder its rows, the output has two extra columns: the round's number
    /// and the probe row's number. The caller sorts by them to restore Spark's order.
    pub fn new(
        context: &Context,
        join: &Join,
        exprs: &[Expr],
        build: Arc<SpilledSide>,
        input: &[DataType],
    ) -> Result<Self> {
        let number_column = (!join.may_reorder).then_some(input.len());
        let probe_types = [input, number_column.map(|_| DataType::Long).as_slice()].concat();
        // `ProbeOperator` outputs the probe columns, the build row's number, and then `is_matched`.
        let is_matched = probe_types.len() + 1;
        let probe: Vec<usize> = (0..input.len()).collect();
        let fetched: Vec<usize> = (is_matched + 1..).take(build.types.len()).collect();
        Ok(Self {
            output_indices: output_columns(join, &probe, &fetched, is_matched)
                .into_iter()
                .chain(number_column)
                .collect(),
            partitioner: Some(SpillPartitioner::new(context, &probe_types, &join.probe_keys, 0)?),
            context: context.clone(),
            join: join.clone(),
            exprs: exprs.into(),
            build,
            probe_types,
            probe_rows: 0,
            partitions: Vec::new(),
            round: None,
            rounds_started: 0,
            first_failure: FirstFailure::default(),
        })
    }

    /// Queues the pairs of partitions that can produce output.
    fn enqueue(&mut self, builds: Vec<Run>, probes: Vec<Run>, depth: usize) {
        let rows: usize = builds.iter().map(Run::rows).sum();
        for (build, probe) in builds.into_iter().zip(probes) {
            if (build.rows() > 0 || self.join.keeps_unmatched_probe_rows())
                && (probe.rows() > 0 || self.join.tracks_build_rows())
            {
                // A partition with seven eighths of the build rows or more probably has one
                // dominant key.
                let may_repartition = build.rows() < rows - rows / 8;
                self.partitions.push(Partition { build, probe, depth, may_repartition });
            }
        }
    }

    fn repartition(&mut self, Partition { build, probe, depth, .. }: Partition) -> Result<()> {
        let repartition = |run: Run, types, keys| {
            let mut partitioner = SpillPartitioner::new(&self.context, types, keys, depth + 1)?;
            let mut reader = run.reader();
            while let Some(batch) = reader.next()? {
                partitioner.push(batch)?;
            }
            partitioner.finish()
        };
        let builds = repartition(build, &self.build.types, &self.join.build_keys)?;
        let probes = repartition(probe, &self.probe_types, &self.join.probe_keys)?;
        self.enqueue(builds, probes, depth + 1);
        Ok(())
    }

    /// Starts a round with as many of the build rows as fit in memory. If `must_fit` is set and
    /// they do not all fit, starts nothing and returns false.
    fn start_round(
        &mut self,
        mut build: RunReader,
        probe: Run,
        must_fit: bool,
        mut rounds: RoundState,
    ) -> Result<bool> {
        let (context, keys) = (&self.context, &self.join.build_keys);
        let mut input = JoinTable::buffer(context, &self.build.types, keys);
        while build.next()?.is_some_and(|batch| input.push(batch)) {}
        rounds.is_last = build.is_at_end();
        if must_fit && !rounds.is_last {
            return Ok(false);
        }
        let table = Arc::new(JoinTable::build(context, input, keys)?);
        // The column of probe row numbers, if there is one, is not an input of the join.
        let width = self.probe_types.len() - usize::from(!self.join.may_reorder);
        let mut operator = ProbeOperator::new(
            context,
            &self.join,
            &self.exprs,
            table.clone(),
            &self.probe_types,
            width,
        )?;
        let rest = (!rounds.is_last).then(|| (build, probe.clone()));
        // With `must_fit` there is only one round, so no matches need to be remembered.
        operator.rounds = Some(rounds).filter(|_| !must_fit && self.join.tracks_probe_matches());
        self.rounds_started += 1;
        self.round = Some(Round { table, operator, probe: Some(probe.reader()), rest });
        Ok(true)
    }

    /// Starts the next round, of this partition or another. Returns false if there are none left.
    fn next_round(&mut self) -> Result<bool> {
        if let Some(Round { table, operator, rest: Some((build, probe)), .. }) = self.round.take() {
            drop(table);
            return self.start_round(build, probe, false, operator.into_rounds());
        }
        while let Some(partition) = self.partitions.pop() {
            let (build, probe) = (partition.build.clone().reader(), partition.probe.clone());
            if self.start_round(build, probe, partition.may_repartition, RoundState::default())? {
                return Ok(true);
            }
            self.repartition(partition)?;
        }
        Ok(false)
    }
}

impl Transform for SpilledJoin {
    fn push(&mut self, mut batch: Batch) -> Result<()> {
        if !self.join.may_reorder {
            batch
                .columns
                .push(primitive((self.probe_rows..).take(batch.rows).collect::<Vec<_>>(), None));
            self.probe_rows += batch.rows as i64;
        }
        self.partitioner.as_mut().expect("the input has not ended").push(batch)
    }

    fn fail(&mut self, error: Error) -> Result<()> {
        if self.join.may_reorder || !error.may_be_row_error() {
            return Err(error);
        }
        self.first_failure.record(self.probe_rows, error);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let probes = self.partitioner.take().expect("the input ends once").finish()?;
        let builds =
            self.build.partitions.iter().map(|partition| partition.open(&self.context)).collect();
        self.enqueue(builds, probes, 0);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(Round { table, operator, probe, .. }) = &mut self.round {
                let pulled = match operator.pull() {
                    Err(error)
                        if !self.join.may_reorder
                            && let Some(row) = &operator.failed_row =>
                    {
                        // The partition's remaining probe rows come after the failed row, so Spark
                        // would never reach them.
                        let number = values::<i64>(&row.columns[self.probe_types.len() - 1])[0];
                        self.first_failure.record(number, error);
                        *probe = None;
                        None
                    }
                    pulled => pulled?,
                };
                if let Some(Batch { columns, rows }) = pulled {
                    let build_rows = &columns[self.probe_types.len()];
                    let column = |&index: &usize| match index.checked_sub(columns.len()) {
                        None => columns[index].clone(),
                        Some(build_column) => gather_nullable(
                            &table.rows.columns[build_column],
                            values(build_rows),
                            build_rows.nulls(),
                        ),
                    };
                    let mut columns: Vec<_> = self.output_indices.iter().map(column).collect();
                    if !self.join.may_reorder {
                        let round = primitive(vec![self.rounds_started; rows], None);
                        // The probe row's number stays the last column.
                        columns.insert(columns.len() - 1, round);
                    }
                    return Ok(Some(Batch { columns, rows }));
                } else if let Some(reader) = probe {
                    match reader.next()? {
                        Some(batch) => operator.push(batch)?,
                        None => operator.finish().map(|()| *probe = None)?,
                    }
                    continue;
                }
            }
            if !self.next_round()? {
                return Ok(None);
            }
        }
    }
}
