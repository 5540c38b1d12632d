//! Appends the probe side of a join to a pipeline, in the form that suits its build side.

use std::sync::Arc;

use bellows_expr::Intrinsic;
use bellows_plan::{DataType, Join, JoinKind, SortKey};

use super::pipeline_builder::PipelineBuilder;
use super::{BuildOutcome, Instantiator};
use crate::Result;
use crate::join::{
    self, BuildSide, FailAtKey, FailInOrder, JoinTable, Pairs, SpilledJoin, SpilledSide,
};
use crate::sort::Sort;

impl Instantiator<'_> {
    /// `input` has the types of the probe side's columns.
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
                let yields_nothing = match join.kind {
                    JoinKind::NullAwareAnti => table.has_null_key,
                    _ => table.matches_nothing() && !join.keeps_unmatched_probe_rows(),
                };
                if yields_nothing {
                    builder.pipeline.skip();
                }
                self.probe(builder, index, join, table, input)
            }
            BuildOutcome::Built(BuildSide::Spilled(side)) => {
                self.probe_spilled(builder, index, join, side, input)
            }
            // Spark's sort-merge join reads its buffered side only once a streamed row has a key. Until
            // then the side counts as empty.
            BuildOutcome::Failed(error) => {
                let context = self.context.of(index).uncounted();
                builder.then(context, FailAtKey::new(&join.probe_keys, error), input);
                self.probe(builder, index, join, self.empty_table(index)?, input)
            }
        }
    }

    pub(super) fn empty_table(&self, index: usize) -> Result<Arc<JoinTable>> {
        let (join, context) = (self.join(index), self.context.of(index));
        let build = self.plan().operators[index].children[usize::from(!join.build_left)];
        let no_rows =
            JoinTable::buffer(&context, &self.plan().operators[build].output, &join.build_keys);
        Ok(Arc::new(JoinTable::index(&context, no_rows, &join.build_keys)?))
    }

    #[inline(never)]
    fn probe_spilled(
        &self,
        builder: &mut PipelineBuilder,
        index: usize,
        join: &Join,
        side: Arc<SpilledSide>,
        input: &[DataType],
    ) -> Result<()> {
        let (operator, context) = (&self.plan().operators[index], self.context.of(index));
        let mut join = join.clone();
        if join.kind == JoinKind::NullAwareAnti {
            join.kind = JoinKind::LeftAnti;
            if side.has_null_key {
                builder.pipeline.skip();
            }
            builder.fuse(input, |segment| {
                let key = segment.columns[join.probe_keys[0]];
                let is_present = segment.program.test(Intrinsic::IsNotNull, &[key])?;
                segment.add(context.clone().uncounted(), &[is_present], segment.columns.clone());
                Ok(())
            })?;
        }
        let spilled = SpilledJoin::new(&context, &join, &operator.exprs, side, input)?;
        let in_order = FailInOrder::new(spilled.first_failure.clone());
        builder.then(context.clone(), spilled, &operator.output);
        if !join.may_reorder {
            let (context, width) = (context.uncounted(), operator.output.len());
            let numbered = [&operator.output[..], &[DataType::Long, DataType::Long]].concat();
            let key = |column, descending| SortKey { column, descending, nulls_first: false };
            let keys = [key(width + 1, false), key(width, join.matches_newest_first())];
            builder.holding(&context, Sort::new(&context, &numbered, &keys, None), &numbered);
            builder.then(context.clone(), in_order, &numbered);
            builder.segment.add(context, &[], (0..width).collect());
        }
        Ok(())
    }

    #[inline(never)]
    fn probe(
        &self,
        builder: &mut PipelineBuilder,
        index: usize,
        join: &Join,
        table: Arc<JoinTable>,
        input: &[DataType],
    ) -> Result<()> {
        let (exprs, context) = (&self.plan().operators[index].exprs, self.context.of(index));
        if join::is_fusible(join, &table) {
            return builder
                .fuse(input, |segment| join::fuse(segment, context.clone(), join, exprs, &table));
        }
        builder.then(
            context.clone(),
            Pairs::new(&context, join, exprs, table.clone(), input, input.len())?,
            &Pairs::output_types(input),
        );
        let (row, is_matched) = (input.len(), input.len() + 1);
        let build = join::fetch_build_columns(&mut builder.segment.program, &table, row)?;
        let columns = join::output(join, &(0..row).collect::<Vec<_>>(), &build, is_matched);
        builder.segment.add(context.uncounted(), &[], columns);
        Ok(())
    }
}
