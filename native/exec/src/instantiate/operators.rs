//! Creates the state of each operator other than a join.

use bellows_expr::NodeId;
use bellows_plan::{DataType, Operator, OperatorKind};
use bellows_scan::Scan;
use bellows_shuffle::Partitioner;

use super::pipeline_builder::PipelineBuilder;
use super::{BuiltTables, Instantiator};
use crate::Result;
use crate::aggregate::Aggregate;
use crate::exchange::{Decode, Partition};
use crate::expand::Expand;
use crate::generate::Generate;
use crate::limit::Limit;
use crate::pack_columns::{PackColumns, UnpackColumns};
use crate::physical_plan::PipelinePlan;
use crate::scan::ScanSource;
use crate::segment::Segment;
use crate::sort::Sort;
use crate::sources::{Input, Range};
use crate::store::Store;
use crate::unsafe_rows::UnsafeRows;
use crate::window::Window;
use crate::write::Write;

impl Instantiator<'_> {
    #[inline(never)]
    pub(super) fn source(
        &self,
        pipeline: &PipelinePlan,
        tables: &BuiltTables,
    ) -> Result<PipelineBuilder> {
        let index = pipeline.source;
        let (operator, context) = (&self.plan().operators[index], self.context.of(index));
        let (types, jit) = (&operator.output, self.plan().jit);
        Ok(match &operator.kind {
            OperatorKind::Input { index } => {
                let input = Input { context: context.clone(), index: *index, types: types.clone() };
                PipelineBuilder::new(context, input, types, jit)
            }
            OperatorKind::Range { step } => {
                let slice = self.task.range(index)?;
                let range = Range { next: slice.start, step: *step, left: slice.count };
                PipelineBuilder::new(context, range, types, jit)
            }
            OperatorKind::Scan(spec) => {
                let (mut spec, splits) = (spec.clone(), self.task.splits(index, spec)?);
                // A seeded filter must see exactly the rows that Spark's reader does not skip.
                let parent =
                    self.plan().operators.iter().find(|each| each.children.contains(&index));
                if parent.is_some_and(Operator::is_nondeterministic) {
                    spec.filters.clear();
                    spec.host_reads |= !spec.pushed_filters.is_empty();
                }
                let filters = pipeline.runtime_filters.iter().filter_map(|route| {
                    let filter = tables.get(&route.join)?.runtime_filters()[route.key].clone()?;
                    Some((route.column, filter))
                });
                let scan = Scan::new(operator, spec, &filters.collect::<Vec<_>>())?;
                let source = ScanSource::new(context.clone(), scan, types, splits);
                PipelineBuilder::new(context, source, types, jit)
            }
            other => unreachable!("{} has children", other.name()),
        })
    }

    /// Appends the operator at `index`, whose one child yields columns of the types `input`.
    #[inline(never)]
    pub(super) fn append(
        &self,
        builder: &mut PipelineBuilder,
        index: usize,
        input: &[DataType],
    ) -> Result<()> {
        let (Operator { kind, exprs, hoisted, output, .. }, context) =
            (&self.plan().operators[index], self.context.of(index));
        let bind = |segment: &mut Segment| segment.program.bind(index, exprs, &segment.columns);
        let pick = |nodes: &[NodeId], exprs: &[usize]| {
            exprs.iter().map(|&expr| nodes[expr]).collect::<Vec<_>>()
        };
        match kind {
            OperatorKind::Filter { conjuncts } => {
                let nodes = builder.fuse(input, bind)?;
                let columns = builder.segment.columns.clone();
                builder.segment.add(context, &pick(&nodes, conjuncts), columns);
            }
            OperatorKind::Project { outputs } => {
                let nodes = builder.fuse(input, bind)?;
                builder.segment.hoist(pick(&nodes, hoisted));
                builder.segment.add(context, &[], pick(&nodes, outputs));
                // Spark computes such a column for every row, whether it is used or not.
                if self.plan().operators[index].is_nondeterministic() {
                    builder.cut(output);
                }
            }
            OperatorKind::Aggregate(spec) => {
                let nodes = builder.fuse(input, bind)?;
                builder.segment.hoist(pick(&nodes, hoisted));
                let segment =
                    std::mem::replace(&mut builder.segment, Segment::new(&context, output));
                let aggregate =
                    Aggregate::new(context.clone(), segment, spec, &nodes, builder.jit)?;
                builder.pipeline.then(context, self.context.holders.add(aggregate));
            }
            OperatorKind::Expand { projections, keeps_order } => {
                let mut program = context.program(input);
                let nodes = program.bind(index, exprs, &(0..input.len()).collect::<Vec<_>>())?;
                let projections =
                    projections.iter().map(|projection| pick(&nodes, projection)).collect();
                let expand = Expand::new(&context, program, projections, *keeps_order);
                builder.then(context, expand, output);
            }
            OperatorKind::Generate { column, kept, outer } => {
                builder.then(context, Generate::new(input, *column, kept, *outer), output)
            }
            OperatorKind::Sort { keys, limit, ranks } => {
                let sort = Sort::new(&context, input, keys, *limit).within(*ranks);
                builder.holding(&context, sort, output)
            }
            OperatorKind::Limit { start, end } => {
                builder.then(context, Limit::new(*start, *end), output)
            }
            OperatorKind::Window(spec) => {
                builder.holding(&context, Window::new(&context, spec, exprs, input)?, output)
            }
            OperatorKind::Partition { count, partitioning, written_columns, checksum } => {
                let partitioner =
                    Partitioner::new(*count, partitioning, input, self.task.round_robin_start());
                let written = &input[..*written_columns];
                let partition =
                    Partition::new(context.clone(), written, *count, partitioner, *checksum);
                builder.holding(&context, partition, output);
            }
            OperatorKind::UnsafeRows => builder.then(context, UnsafeRows::new(input), output),
            OperatorKind::ParquetWrite(spec) => {
                builder.then(context.clone(), Write::new(context, spec, input)?, output)
            }
            OperatorKind::Store => {
                builder.then(context.clone(), Store::new(&context, input), output)
            }
            OperatorKind::PackColumns { columns } => builder.then(
                context,
                PackColumns { types: input[..*columns].into(), output: None },
                output,
            ),
            OperatorKind::UnpackColumns { columns } => {
                builder.then(context, UnpackColumns::new(&output[..*columns]), output)
            }
            OperatorKind::Decode => builder.then(context, Decode::new(output), output),
            other => unreachable!("{} does not have one child", other.name()),
        }
        Ok(())
    }
}
