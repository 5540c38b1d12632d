//! A join that goes through each probe row's matches, a bounded number at a time.
//!
//! It yields the probe side's columns, a build row's number, and whether there was a match. The
//! segment that follows fetches the build columns that it needs.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{NullBuffer, bit_util};
use bellows_expr::{Failure, KeyIndex};
use bellows_plan::{DataType, Expr, Join, JoinKind, Value};
use bellows_vector::{BATCH_ROWS, Batch, primitive, repeat, set_rows, values};

use super::JoinTable;
use super::condition::{Condition, Tested};
use super::first_match::{OpenBuildRows, OpenProbeRows};
use crate::Result;
use crate::context::Context;
use crate::pipeline::Transform;

/// In place of a build row's number.
const NO_ROW: u32 = u32::MAX;

/// Probe rows and the build rows that they go with.
#[derive(Default)]
pub struct RowPairs {
    pub probe: Vec<u32>,
    pub build: Vec<u32>,
}

struct Probe {
    batch: Batch,
    entries: ArrayRef,
    is_matched: Vec<bool>,
    /// The rows whose keys were found.
    found: Vec<u32>,
    /// The next of those, and how many of its matches have been tried.
    next: usize,
    tried: usize,
    /// In place of those three, if the join only asks whether a probe row meets its condition.
    open: Option<OpenProbeRows>,
    /// The rows before this one are done.
    row: usize,
    /// The earliest row so far on which the condition has failed.
    failure: Option<(u32, Failure)>,
}

/// What is carried over when the same probe rows meet one table after another.
#[derive(Default)]
pub struct Rounds {
    /// Only the last round knows that a probe row has no match.
    pub is_last: bool,
    /// A bit for each probe row, and the first of the current batch.
    is_matched: Vec<u8>,
    first: usize,
}

impl Rounds {
    fn recall(&mut self, rows: usize) -> Vec<bool> {
        self.is_matched.resize(self.is_matched.len().max((self.first + rows).div_ceil(8)), 0);
        (self.first..).take(rows).map(|row| bit_util::get_bit(&self.is_matched, row)).collect()
    }

    fn record(&mut self, is_matched: &[bool]) {
        let matched = (self.first..).zip(is_matched).filter(|(_, is_matched)| **is_matched);
        matched.for_each(|(row, _)| bit_util::set_bit(&mut self.is_matched, row));
        self.first += is_matched.len();
    }
}

pub struct Pairs {
    pub rounds: Option<Rounds>,
    join: Join,
    table: Arc<JoinTable>,
    probe_types: Vec<DataType>,
    condition: Option<Condition>,
    probe: Option<Probe>,
    /// For each build row, if the join tracks them.
    is_matched: Vec<bool>,
    open_build_rows: OpenBuildRows,
    /// After the input's end, the next build row to consider.
    next_build_row: Option<usize>,
    failure: Option<Failure>,
    /// The probe row, as a batch of one, on which the condition has failed.
    pub failed_row: Option<Batch>,
}

impl Pairs {
    /// The probe columns past `width` are only carried along.
    pub fn new(
        context: &Context,
        join: &Join,
        exprs: &[Expr],
        table: Arc<JoinTable>,
        probe_types: &[DataType],
        width: usize,
    ) -> Result<Self> {
        let condition = Condition::bind(context, join, exprs, &table, probe_types, width)?;
        Ok(Self {
            is_matched: vec![false; if join.tracks_build_rows() { table.rows.rows } else { 0 }],
            open_build_rows: OpenBuildRows::default(),
            rounds: None,
            join: join.clone(),
            table,
            probe_types: probe_types.into(),
            condition,
            probe: None,
            next_build_row: None,
            failure: None,
            failed_row: None,
        })
    }

    pub fn into_rounds(self) -> Rounds {
        Rounds { first: 0, ..self.rounds.unwrap_or_default() }
    }

    pub fn output_types(probe_types: &[DataType]) -> Vec<DataType> {
        [probe_types, &[DataType::Int, DataType::Boolean]].concat()
    }

    /// The next pairs with equal keys.
    fn candidates(&mut self, probe: &mut Probe) -> RowPairs {
        let entries = values::<i32>(&probe.entries);
        let mut pairs = RowPairs {
            probe: Vec::with_capacity(BATCH_ROWS),
            build: Vec::with_capacity(BATCH_ROWS),
        };
        let is_newest_first = self.join.matches_newest_first();
        let may_skip = !self.join.yields_pairs() && self.condition.is_none();
        let drops_settled = !self.join.yields_pairs() && self.condition.is_some();
        while probe.next < probe.found.len() && pairs.build.len() < BATCH_ROWS {
            let row = probe.found[probe.next];
            let entry = entries[row as usize] as u32;
            let all = match drops_settled {
                true => {
                    let refresh = (probe.tried == 0).then_some(&self.is_matched[..]);
                    self.open_build_rows.of(&self.table, &entry, refresh)
                }
                false => self.table.matches(&entry),
            };
            let left =
                if is_newest_first { &all[..all.len() - probe.tried] } else { &all[probe.tried..] };
            // A key's rows are settled in order, so if the last to be tried is, they all are.
            let last = if is_newest_first { left.first() } else { left.last() };
            let is_settled = |&build: &u32| match self.join.build_left {
                true => self.is_matched[build as usize],
                false => probe.is_matched[row as usize],
            };
            if !(may_skip && last.is_some_and(is_settled)) {
                let taken = left.len().min(BATCH_ROWS - pairs.build.len());
                match left {
                    &[only] => pairs.build.push(only),
                    _ if is_newest_first => pairs.build.extend(left.iter().rev().take(taken)),
                    _ => pairs.build.extend_from_slice(&left[..taken]),
                }
                pairs.probe.resize(pairs.build.len(), row);
                if taken < left.len() {
                    probe.tried += taken;
                    break;
                }
            }
            (probe.next, probe.tried) = (probe.next + 1, 0);
        }
        probe.row = probe.found.get(probe.next).map_or(entries.len(), |&row| row as usize);
        pairs
    }

    fn mark(&mut self, probe: &mut Probe, pairs: &RowPairs) {
        if self.join.kind != JoinKind::Inner {
            pairs.probe.iter().for_each(|&row| probe.is_matched[row as usize] = true);
        }
        if self.join.tracks_build_rows() {
            pairs.build.iter().for_each(|&row| self.is_matched[row as usize] = true);
        }
    }

    /// The next matching pairs, marked.
    fn matches(&mut self, probe: &mut Probe) -> Result<RowPairs> {
        let mut pairs = self.candidates(probe);
        while let Some(condition) = self.condition.as_mut().filter(|_| !pairs.build.is_empty()) {
            let Tested { passed, failure } = condition.test(&probe.batch, &pairs)?;
            self.mark(probe, &passed);
            match failure {
                // Spark stops at a left row's first match, so the pairs after it must not raise.
                Some((at, _))
                    if !self.join.yields_pairs() && self.is_matched[pairs.build[at] as usize] =>
                {
                    let later = pairs.probe.iter().copied().zip(pairs.build).skip(at + 1);
                    let (probe, build) =
                        later.filter(|&(_, build)| !self.is_matched[build as usize]).unzip();
                    pairs = RowPairs { probe, build };
                }
                failure => {
                    probe.failure = failure.map(|(at, failure)| (pairs.probe[at], failure));
                    self.stop_at_failure(probe);
                    return Ok(passed);
                }
            }
        }
        self.mark(probe, &pairs);
        Ok(pairs)
    }

    /// Settles more of the probe rows that only look for their first match.
    fn first_matches(&mut self, probe: &mut Probe, open: &mut OpenProbeRows) -> Result<()> {
        let (pairs, condition) = (open.candidates(&self.table), self.condition.as_mut());
        let Tested { passed, failure } =
            condition.expect("there is one").test(&probe.batch, &pairs)?;
        self.mark(probe, &passed);
        let tested = &pairs.probe[..failure.as_ref().map_or(pairs.probe.len(), |(at, _)| at + 1)];
        // Spark stops at a row's first match, so the pairs after it must not raise.
        let failure = failure.map(|(at, failure)| (pairs.probe[at], failure));
        if let Some(failure) = failure.filter(|&(row, _)| !probe.is_matched[row as usize]) {
            probe.failure = Some(failure);
        }
        let end = probe.failure.as_ref().map_or(probe.batch.rows as u32, |&(row, _)| row);
        open.record(&self.table, tested, |row| row < end && !probe.is_matched[row as usize]);
        probe.row = open.first().unwrap_or(end) as usize;
        if open.first().is_none() {
            self.stop_at_failure(probe);
        }
        Ok(())
    }

    /// The rows before a failure are still yielded, as a limit above may want no more.
    fn stop_at_failure(&mut self, probe: &mut Probe) {
        if let Some((row, failure)) = probe.failure.take() {
            probe.row = row as usize;
            self.failed_row = Some(probe.batch.slice(probe.row, 1));
            self.failure = Some(failure);
        }
    }

    /// Whether a row of the left side is yielded by a join that yields no pairs.
    fn yields_left_row(&self, is_matched: bool) -> bool {
        self.join.kind == JoinKind::Existence
            || is_matched == (self.join.kind == JoinKind::LeftSemi)
    }

    fn next_of_probe(&mut self, probe: &mut Probe) -> Result<Batch> {
        let first = probe.row as u32;
        let mut pairs = RowPairs::default();
        match probe.open.take() {
            Some(mut open) => {
                self.first_matches(probe, &mut open)?;
                probe.open = Some(open);
            }
            None => pairs = self.matches(probe)?,
        }
        let is_open = self.rounds.as_ref().is_some_and(|own| !own.is_last);
        let done = first..if is_open { first } else { probe.row as u32 };
        let is_matched = |row: &u32| probe.is_matched[*row as usize];
        if !self.join.yields_pairs() {
            pairs.probe = done
                .filter(|row| !self.join.build_left && self.yields_left_row(is_matched(row)))
                .collect();
            pairs.build =
                pairs.probe.iter().map(|row| if is_matched(row) { 0 } else { NO_ROW }).collect();
        } else if self.join.keeps_unmatched_probe_rows() {
            pairs = with_unmatched(pairs, done.filter(|row| !is_matched(row)));
        }
        let has_row = match self.join.kind {
            JoinKind::Inner => arrow_buffer::BooleanBuffer::new_set(pairs.build.len()),
            _ => pairs.build.iter().map(|&row| row != NO_ROW).collect(),
        };
        let mut batch = probe.batch.gather(&pairs.probe);
        batch.columns.push(row_numbers(&pairs.build, Some(NullBuffer::new(has_row.clone()))));
        batch.columns.push(Arc::new(BooleanArray::new(has_row, None)));
        Ok(batch)
    }

    /// The build rows that are due now that every probe row has been seen.
    fn next_of_build(&mut self) -> Option<Batch> {
        let start = self.next_build_row.filter(|&row| row < self.is_matched.len())?;
        let end = self.is_matched.len().min(start + BATCH_ROWS);
        self.next_build_row = Some(end);
        let is_matched = |row: &u32| self.is_matched[*row as usize];
        let rows: Vec<u32> = (start as u32..end as u32)
            .filter(|row| self.yields_left_row(is_matched(row)))
            .collect();
        let mut columns: Vec<_> = self
            .probe_types
            .iter()
            .map(|each| repeat(&Value::Null, each.physical(), rows.len()))
            .collect();
        columns.push(row_numbers(&rows, None));
        columns.push(Arc::new(BooleanArray::new(rows.iter().map(is_matched).collect(), None)));
        Some(Batch { columns, rows: rows.len() })
    }
}

pub fn row_numbers(rows: &[u32], nulls: Option<NullBuffer>) -> ArrayRef {
    primitive(rows.iter().map(|&row| row as i32).collect::<Vec<_>>(), nulls)
}

/// Puts the probe rows that have no match in their places among the pairs.
fn with_unmatched(pairs: RowPairs, unmatched: impl Iterator<Item = u32>) -> RowPairs {
    let (mut merged, mut unmatched) = (RowPairs::default(), unmatched.peekable());
    let mut push = |row, build| {
        merged.probe.push(row);
        merged.build.push(build);
    };
    for (row, build) in pairs.probe.into_iter().zip(pairs.build) {
        while let Some(earlier) = unmatched.next_if(|&earlier| earlier < row) {
            push(earlier, NO_ROW);
        }
        push(row, build);
    }
    unmatched.for_each(|row| push(row, NO_ROW));
    merged
}

impl Transform for Pairs {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let entries = self.table.find(&batch.pick(&self.join.probe_keys), batch.rows);
        let found: Vec<u32> = entries
            .nulls()
            .map_or_else(|| (0..batch.rows as u32).collect(), |nulls| set_rows(nulls.inner()));
        let is_matched = self
            .rounds
            .as_mut()
            .map_or_else(|| vec![false; batch.rows], |rounds| rounds.recall(batch.rows));
        let seeks_first_match =
            !self.join.yields_pairs() && !self.join.build_left && self.condition.is_some();
        let open = seeks_first_match.then(|| {
            let rows = found.iter().filter(|&&row| !is_matched[row as usize]);
            let entries = values::<i32>(&entries);
            OpenProbeRows::new(
                rows.map(|&row| (row, entries[row as usize] as u32)),
                self.join.matches_newest_first(),
            )
        });
        self.probe = Some(Probe {
            batch,
            entries,
            is_matched,
            found,
            next: 0,
            tried: 0,
            open,
            row: 0,
            failure: None,
        });
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.next_build_row = Some(0);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        if let Some(failure) = self.failure.take() {
            return Err(failure.into());
        }
        let Some(mut probe) = self.probe.take() else { return Ok(self.next_of_build()) };
        let batch = self.next_of_probe(&mut probe)?;
        if probe.row < probe.batch.rows && self.failure.is_none() {
            self.probe = Some(probe);
        } else if let Some(rounds) = &mut self.rounds {
            rounds.record(&probe.is_matched);
        }
        Ok(Some(batch))
    }
}
