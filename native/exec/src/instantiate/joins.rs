//! Appends the probe side of a join to a pipeline, choosing the join strategy from what the build
//! side turned out to hold.

use std::sync::Arc;

use bellows_expr::Intrinsic;
use bellows_plan::{DataType, Join, JoinKind, SortKey};

use super::pipeline_builder::PipelineBuilder;
use super::{BuildOutcome, Instantiator};
use crate::Result;
use crate::join::{
    self, BuildSide, FailAtKey, FailInOrder, JoinTable, ProbeOperator, SpilledJoin, SpilledSide,
};
use crate::sort::Sort;

/// Whether no probe row can be output or find a match.
pub(super) fn skips_probe_side(join: &Join, table: &JoinTable) -> bool {
    match join.kind {
        JoinKind::NullAwareAnti => table.has_null_key,
        _ => table.matches_nothing() && !join.keeps_unmatched_probe_rows(),
    }
}

impl Instantiator<'_> {
    /// Appends the join at `index`. `input` has the types of the probe side's columns.
    #[inline(never)]
    pub(super) fn append_join(
        &self,
        builder: &mut PipelineBuilder,
        index: usize,
        outcome: BuildOutcome,
        input: &[DataType],
    ) -> Result<()> {
        let join = self.join(index);
        match outcome {
            BuildOutcome::Built(BuildSide::Table(table)) => {
                if skips_probe_side(join, &table) {
                    builder.pipeline.skip();
                }
                self.probe(builder, index, join, table, input)
            }
            BuildOutcome::Built(BuildSide::Spilled(side)) => {
                self.probe_spilled(builder, index, join, side, input)
            }
            // Spark's sort-merge join reads its buffered side only when it meets a streamed row
            // with a non-null key, and AQE drops a join whose other side is empty. So the error is
            // thrown at such a row, and earlier rows are joined with an empty table.
            BuildOutcome::Failed(error) => {
                let context = self.context.for_operator(index).without_row_count();
                builder.then(context, FailAtKey::new(&join.probe_keys, error), input);
                self.probe(builder, index, join, self.empty_table(index)?, input)
            }
        }
    }

    /// Creates a table without rows for the join at `index`.
    pub(super) fn empty_table(&self, index: usize) -> Result<Arc<JoinTable>> {
        let (join, context) = (self.join(index), self.context.for_operator(index));
        // Child 0 is the left side, and child 1 is the right side.
        let build = self.plan().operators[index].children[usize::from(!join.build_left)];
        let no_rows =
            JoinTable::buffer(&context, &self.plan().operators[build].output, &join.build_keys);
        Ok(Arc::new(JoinTable::build(&context, no_rows, &join.build_keys)?))
    }

    /// Appends a join whose build side is on disk.
    #[inline(never)]
    fn probe_spilled(
        &self,
        builder: &mut PipelineBuilder,
        index: usize,
        join: &Join,
        side: Arc<SpilledSide>,
        input: &[DataType],
    ) -> Result<()> {
        let (operator, context) = (&self.plan().operators[index], self.context.for_operator(index));
        let mut join = join.clone();
        // A spilled build side is never empty. `NOT IN` is then a plain anti join of the probe rows
        // with non-null keys, and outputs nothing if the build side has a null key.
        if join.kind == JoinKind::NullAwareAnti {
            join.kind = JoinKind::LeftAnti;
            if side.has_null_key {
                builder.pipeline.skip();
            }
            builder.fuse(input, |segment| {
                let key = segment.columns[join.probe_keys[0]];
                let is_present = segment.program.boolean_call(Intrinsic::IsNotNull, &[key])?;
                segment.add_operator(
                    context.clone().without_row_count(),
                    &[is_present],
                    segment.columns.clone(),
                );
                Ok(())
            })?;
        }
        let spilled = SpilledJoin::new(&context, &join, &operator.exprs, side, input)?;
        let fail_in_order = FailInOrder::new(spilled.first_failure.clone());
        builder.then(context.clone(), spilled, &operator.output);
        // Restore Spark's row order. Sort by the two extra columns of `SpilledJoin`, first the
        // probe row's number (column `width + 1`) and then the round (column `width`), and project
        // them away. Later rounds hold newer build rows, so they come first if the join matches the
        // newest rows first.
        if !join.may_reorder {
            let (context, width) = (context.without_row_count(), operator.output.len());
            let numbered_types = [&operator.output[..], &[DataType::Long, DataType::Long]].concat();
            let key = |column, descending| SortKey { column, descending, nulls_first: false };
            let keys = [key(width + 1, false), key(width, join.matches_newest_first())];
            builder.then_spillable(
                &context,
                Sort::new(&context, &numbered_types, &keys, None),
                &numbered_types,
            );
            builder.then(context.clone(), fail_in_order, &numbered_types);
            builder.segment.add_operator(context, &[], (0..width).collect());
        }
        Ok(())
    }

    /// Appends a join whose build side is in memory.
    #[inline(never)]
    fn probe(
        &self,
        builder: &mut PipelineBuilder,
        index: usize,
        join: &Join,
        table: Arc<JoinTable>,
        input: &[DataType],
    ) -> Result<()> {
        let (exprs, context) =
            (&self.plan().operators[index].exprs, self.context.for_operator(index));
        if join::is_fusible(join, &table) {
            return builder
                .fuse(input, |segment| join::fuse(segment, context.clone(), join, exprs, &table));
        }
        builder.then(
            context.clone(),
            ProbeOperator::new(&context, join, exprs, table.clone(), input, input.len())?,
            &ProbeOperator::output_types(input),
        );
        // The two columns that `ProbeOperator` adds after the probe side's.
        let (build_row, is_matched) = (input.len(), input.len() + 1);
        let build = join::fetch_build_columns(&mut builder.segment.program, &table, build_row)?;
        let columns =
            join::output_columns(join, &(0..build_row).collect::<Vec<_>>(), &build, is_matched);
        builder.segment.add_operator(context.without_row_count(), &[], columns);
        Ok(())
    }
}
