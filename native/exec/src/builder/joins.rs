//! Adds a join to a pipeline.
//!
//! The build side runs here, before the probe side is set up, because what the table holds decides
//! how the join is done and what the probe side's scan may skip.

use std::sync::Arc;

use bellows_plan::{DataType, Join, JoinKind, OperatorKind, SortKey};

use super::{Builder, Chain, KeyFilters};
use crate::join::{
    self, BuildSide, FailAtKey, FailInOrder, JoinTable, Pairs, SpilledJoin, SpilledSide,
};
use crate::sort::Sort;
use crate::{Error, Result};

impl Builder<'_> {
    pub(super) fn join(&self, index: usize, join: &Join, filters: KeyFilters) -> Result<Chain> {
        let children = &self.plan.operators[index].children;
        let (build, probe) =
            (children[usize::from(!join.build_left)], children[usize::from(join.build_left)]);
        let width = self.plan.operators[children[0]].output.len();
        let (left, mut right): (KeyFilters, KeyFilters) =
            filters.into_iter().partition(|(column, _)| *column < width);
        right.iter_mut().for_each(|(column, _)| *column -= width);
        right.retain(|_| join.yields_pairs());
        let (mut of_build, mut of_probe) =
            if join.build_left { (left, right) } else { (right, left) };
        // Dropping a row of one side must not make a row of the other unmatched.
        of_build.retain(|_| !join.keeps_unmatched_probe_rows());
        of_probe.retain(|_| !join.tracks_build_rows());

        let input = &self.plan.operators[probe].output;
        let table = match self.build_side(index, join, build, of_build) {
            Ok(BuildSide::Table(table)) => table,
            Ok(BuildSide::Spilled(side)) => {
                let mut chain = self.chain(probe, of_probe)?;
                self.probe_spilled(&mut chain, index, join, side, input)?;
                return Ok(chain);
            }
            Err(error) if error.may_be_of_a_row() && join.builds_buffered_side() => {
                return self.failed_build(index, join, (build, probe), error);
            }
            Err(error) => return Err(error),
        };
        let is_pointless = match join.kind {
            JoinKind::NullAwareAnti => table.has_null_key,
            _ => table.matches_nothing() && !join.keeps_unmatched_probe_rows(),
        };
        if !join.keeps_unmatched_probe_rows() && self.reads_files(probe) {
            let sets = join.probe_keys.iter().zip(table.key_sets());
            of_probe.extend(sets.filter_map(|(&column, set)| Some((column, set.clone()?))));
        }
        let mut chain = self.chain(probe, of_probe)?;
        if is_pointless {
            chain.pipeline.skip();
        }
        self.probe(&mut chain, index, join, table, input)?;
        Ok(chain)
    }

    /// Spark's sort-merge join pulls its buffered side only for a streamed row with a key, so until
    /// there is one the side counts as empty.
    #[inline(never)]
    fn failed_build(
        &self,
        index: usize,
        join: &Join,
        (build, probe): (usize, usize),
        error: Error,
    ) -> Result<Chain> {
        let (context, input) = (self.context.of(index), &self.plan.operators[probe].output);
        let mut chain = self.chain(probe, Vec::new())?;
        chain.then(context.clone().uncounted(), FailAtKey::new(&join.probe_keys, error), input);
        let none =
            JoinTable::buffer(&context, &self.plan.operators[build].output, &join.build_keys);
        let table = JoinTable::index(&context, none, &join.build_keys)?;
        self.probe(&mut chain, index, join, Arc::new(table), input)?;
        Ok(chain)
    }

    fn build_side(
        &self,
        index: usize,
        join: &Join,
        build: usize,
        filters: KeyFilters,
    ) -> Result<BuildSide> {
        let (name, types) = (self.task.shared_table(index), &self.plan.operators[build].output);
        BuildSide::read(&self.context.of(index), name, (types, &join.build_keys), || {
            // Other tasks have other filters.
            let pipeline =
                self.chain(build, if name.is_some() { Vec::new() } else { filters })?.finish();
            (self.inspect)(&pipeline);
            Ok(pipeline)
        })
    }

    #[inline(never)]
    fn probe_spilled(
        &self,
        chain: &mut Chain,
        index: usize,
        join: &Join,
        side: Arc<SpilledSide>,
        input: &[DataType],
    ) -> Result<()> {
        let (operator, context) = (&self.plan.operators[index], self.context.of(index));
        let mut join = join.clone();
        if join.kind == JoinKind::NullAwareAnti {
            join.kind = JoinKind::LeftAnti;
            if side.has_null_key {
                chain.pipeline.skip();
            }
            chain.fuse(input, |segment| {
                let key = segment.columns[join.probe_keys[0]];
                let is_present = segment.program.test("is_not_null", &[key])?;
                segment.add(context.clone().uncounted(), &[is_present], segment.columns.clone());
                Ok(())
            })?;
        }
        let spilled = SpilledJoin::new(&context, &join, &operator.exprs, side, input)?;
        let in_order = FailInOrder::new(spilled.first_failure.clone());
        chain.then(context.clone(), spilled, &operator.output);
        if !join.may_reorder {
            let (context, width) = (context.uncounted(), operator.output.len());
            let numbered = [&operator.output[..], &[DataType::Long, DataType::Long]].concat();
            let key = |column, descending| SortKey { column, descending, nulls_first: false };
            let keys = [key(width + 1, false), key(width, join.matches_newest_first())];
            chain.holding(&context, Sort::new(&context, &numbered, &keys, None), &numbered);
            chain.then(context.clone(), in_order, &numbered);
            chain.segment.add(context, &[], (0..width).collect());
        }
        Ok(())
    }

    #[inline(never)]
    fn probe(
        &self,
        chain: &mut Chain,
        index: usize,
        join: &Join,
        table: Arc<JoinTable>,
        input: &[DataType],
    ) -> Result<()> {
        let (exprs, context) = (&self.plan.operators[index].exprs, self.context.of(index));
        if join::is_fusible(join, &table) {
            return chain
                .fuse(input, |segment| join::fuse(segment, context.clone(), join, exprs, &table));
        }
        chain.then(
            context.clone(),
            Pairs::new(&context, join, exprs, table.clone(), input, input.len())?,
            &Pairs::output_types(input),
        );
        let (row, is_matched) = (input.len(), input.len() + 1);
        let build = join::fetch_build_columns(&mut chain.segment.program, &table, row)?;
        let columns = join::output(join, &(0..row).collect::<Vec<_>>(), &build, is_matched);
        chain.segment.add(context.uncounted(), &[], columns);
        Ok(())
    }

    fn reads_files(&self, index: usize) -> bool {
        let operator = &self.plan.operators[index];
        matches!(operator.kind, OperatorKind::ParquetScan(_))
            || operator.children.iter().any(|&child| self.reads_files(child))
    }
}
