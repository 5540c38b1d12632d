//! A join whose build side is on disk. The probe side is divided by key in the same way, and each
//! pair of parts is joined alone.
//!
//! A part that does not fit is divided again. One that will not divide, being one key's, is taken
//! a tableful at a time, and its probe rows are read once for each.

use std::sync::Arc;

use arrow_array::Array;
use bellows_plan::{DataType, Expr, Join};
use bellows_vector::{Batch, gather_nullable, primitive, values};

use super::failed::FirstFailure;
use super::pairs::Rounds;
use super::{JoinTable, Pairs, SpilledSide, output};
use crate::context::Context;
use crate::pipeline::{Source, Transform};
use crate::spill::{Run, RunReader, Scatter};
use crate::{Error, Result};

struct Part {
    build: Run,
    probe: Run,
    depth: usize,
    may_divide: bool,
}

struct Round {
    table: Arc<JoinTable>,
    pairs: Pairs,
    /// `None` once all its rows have been pushed.
    probe: Option<RunReader>,
    /// The build rows that are left for more rounds, and the probe rows to read again.
    rest: Option<(RunReader, Run)>,
}

pub struct SpilledJoin {
    context: Context,
    join: Join,
    exprs: Vec<Expr>,
    build: Arc<SpilledSide>,
    /// The probe side's, and then that of the row's number if the order is kept.
    probe_types: Vec<DataType>,
    /// Which of the columns of [`Pairs`], followed by the build side's, it yields.
    yielded: Vec<usize>,
    scatter: Option<Scatter>,
    pushed: i64,
    parts: Vec<Part>,
    round: Option<Round>,
    rounds_started: i64,
    /// Used only if the order is kept.
    pub first_failure: FirstFailure,
}

impl SpilledJoin {
    /// Unless the join may reorder, two last columns have the numbers of the round and of the probe row,
    /// for a sort to go by.
    pub fn new(
        context: &Context,
        join: &Join,
        exprs: &[Expr],
        build: Arc<SpilledSide>,
        input: &[DataType],
    ) -> Result<Self> {
        let number = (!join.may_reorder).then_some(input.len());
        let probe_types = [input, number.map(|_| DataType::Long).as_slice()].concat();
        let is_matched = probe_types.len() + 1;
        let probe: Vec<usize> = (0..input.len()).collect();
        let fetched: Vec<usize> = (is_matched + 1..).take(build.types.len()).collect();
        Ok(Self {
            yielded: output(join, &probe, &fetched, is_matched).into_iter().chain(number).collect(),
            scatter: Some(Scatter::new(context, &probe_types, &join.probe_keys, 0)?),
            context: context.clone(),
            join: join.clone(),
            exprs: exprs.into(),
            build,
            probe_types,
            pushed: 0,
            parts: Vec::new(),
            round: None,
            rounds_started: 0,
            first_failure: FirstFailure::default(),
        })
    }

    fn enqueue(&mut self, builds: Vec<Run>, probes: Vec<Run>, depth: usize) {
        let rows: usize = builds.iter().map(Run::rows).sum();
        for (build, probe) in builds.into_iter().zip(probes) {
            if (build.rows() > 0 || self.join.keeps_unmatched_probe_rows())
                && (probe.rows() > 0 || self.join.tracks_build_rows())
            {
                let may_divide = build.rows() < rows - rows / 8;
                self.parts.push(Part { build, probe, depth, may_divide });
            }
        }
    }

    fn divide(&mut self, Part { build, probe, depth, .. }: Part) -> Result<()> {
        let divide = |run: Run, types, keys| {
            let mut scatter = Scatter::new(&self.context, types, keys, depth + 1)?;
            let mut reader = run.reader();
            while let Some(batch) = reader.next()? {
                scatter.push(batch)?;
            }
            scatter.finish()
        };
        let builds = divide(build, &self.build.types, &self.join.build_keys)?;
        let probes = divide(probe, &self.probe_types, &self.join.probe_keys)?;
        self.enqueue(builds, probes, depth + 1);
        Ok(())
    }

    /// Starts on as many of the build rows as fit, unless that is not all and `whole` asks for all.
    fn start(
        &mut self,
        mut build: RunReader,
        probe: Run,
        whole: bool,
        mut rounds: Rounds,
    ) -> Result<bool> {
        let (context, keys) = (&self.context, &self.join.build_keys);
        let mut input = JoinTable::buffer(context, &self.build.types, keys);
        while build.next()?.is_some_and(|batch| input.push(batch)) {}
        rounds.is_last = build.is_at_end();
        if whole && !rounds.is_last {
            return Ok(false);
        }
        let table = Arc::new(JoinTable::index(context, input, keys)?);
        let width = self.probe_types.len() - usize::from(!self.join.may_reorder);
        let mut pairs =
            Pairs::new(context, &self.join, &self.exprs, table.clone(), &self.probe_types, width)?;
        let rest = (!rounds.is_last).then(|| (build, probe.clone()));
        pairs.rounds = Some(rounds).filter(|_| !whole && self.join.keeps_or_tests_probe_rows());
        self.rounds_started += 1;
        self.round = Some(Round { table, pairs, probe: Some(probe.reader()), rest });
        Ok(true)
    }

    /// Says whether there was another round.
    fn advance(&mut self) -> Result<bool> {
        if let Some(Round { table, pairs, rest: Some((build, probe)), .. }) = self.round.take() {
            drop(table);
            return self.start(build, probe, false, pairs.into_rounds());
        }
        while let Some(part) = self.parts.pop() {
            let (build, probe) = (part.build.clone().reader(), part.probe.clone());
            if self.start(build, probe, part.may_divide, Rounds::default())? {
                return Ok(true);
            }
            self.divide(part)?;
        }
        Ok(false)
    }
}

impl Transform for SpilledJoin {
    fn push(&mut self, mut batch: Batch) -> Result<()> {
        if !self.join.may_reorder {
            batch
                .columns
                .push(primitive((self.pushed..).take(batch.rows).collect::<Vec<_>>(), None));
            self.pushed += batch.rows as i64;
        }
        self.scatter.as_mut().expect("the input has not ended").push(batch)
    }

    fn fail(&mut self, error: Error) -> Result<()> {
        if self.join.may_reorder || !error.may_be_of_a_row() {
            return Err(error);
        }
        self.first_failure.note(self.pushed, error);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let probes = self.scatter.take().expect("the input ends once").finish()?;
        let builds = self.build.parts.iter().map(|part| part.open(&self.context)).collect();
        self.enqueue(builds, probes, 0);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(Round { table, pairs, probe, .. }) = &mut self.round {
                let pulled = match pairs.pull() {
                    Err(error)
                        if !self.join.may_reorder
                            && let Some(row) = &pairs.failed_row =>
                    {
                        // The part's other rows come later, and so no longer matter.
                        let number = values::<i64>(&row.columns[self.probe_types.len() - 1])[0];
                        self.first_failure.note(number, error);
                        *probe = None;
                        None
                    }
                    pulled => pulled?,
                };
                if let Some(Batch { columns, rows }) = pulled {
                    let numbers = &columns[self.probe_types.len()];
                    let column = |&index: &usize| match index.checked_sub(columns.len()) {
                        None => columns[index].clone(),
                        Some(own) => gather_nullable(
                            &table.rows.columns[own],
                            values(numbers),
                            numbers.nulls(),
                        ),
                    };
                    let mut columns: Vec<_> = self.yielded.iter().map(column).collect();
                    if !self.join.may_reorder {
                        let round = primitive(vec![self.rounds_started; rows], None);
                        columns.insert(columns.len() - 1, round);
                    }
                    return Ok(Some(Batch { columns, rows }));
                } else if let Some(reader) = probe {
                    match reader.next()? {
                        Some(batch) => pairs.push(batch)?,
                        None => pairs.finish().map(|()| *probe = None)?,
                    }
                    continue;
                }
            }
            if !self.advance()? {
                return Ok(None);
            }
        }
    }
}
