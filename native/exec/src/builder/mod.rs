//! Cuts a plan into pipelines and fused segments.

mod joins;

use std::sync::Arc;

use bellows_expr::NodeId;
use bellows_parquet::{KeySet, Scan};
use bellows_plan::{DataType, ExprKind, Operator, OperatorKind, Plan, PlanError, Task};
use bellows_shuffle::Partitioner;

use crate::Result;
use crate::aggregate::Aggregate;
use crate::context::Context;
use crate::exchange::{Decode, Partition};
use crate::expand::Expand;
use crate::generate::Generate;
use crate::limit::Limit;
use crate::pipeline::{Pipeline, Source, Transform};
use crate::scan::ParquetSource;
use crate::segment::Segment;
use crate::sort::Sort;
use crate::sources::{Input, Range};
use crate::spill::Spill;
use crate::store::Store;
use crate::stow::{Stow, Unstow};
use crate::unsafe_rows::UnsafeRows;
use crate::window::Window;
use crate::write::Write;

/// Sets that some of an operator's columns must be in for a row to reach the result.
type KeyFilters = Vec<(usize, Arc<KeySet>)>;

/// A pipeline, and the segment still open at its end.
pub struct Chain {
    pipeline: Pipeline,
    pub segment: Segment,
    context: Context,
    jit: bool,
}

impl Chain {
    /// Ends the segment, and opens one over columns of these types.
    fn cut(&mut self, types: &[DataType]) {
        let segment = std::mem::replace(&mut self.segment, Segment::new(&self.context, types));
        if let Some((context, projection)) = segment.into_transform(self.jit) {
            self.pipeline.then(context, projection);
        }
    }

    fn then(&mut self, context: Context, transform: impl Transform + 'static, types: &[DataType]) {
        self.cut(types);
        self.pipeline.then(context, transform);
    }

    /// Adds an operator that others can make spill.
    fn holding(&mut self, context: &Context, operator: impl Spill + 'static, types: &[DataType]) {
        self.then(context.clone(), context.holders.add(operator), types);
    }

    /// Adds to the segment, or to a new one if inlining would nest an expression too deep.
    fn fuse<T>(
        &mut self,
        types: &[DataType],
        mut add: impl FnMut(&mut Segment) -> std::result::Result<T, PlanError>,
    ) -> Result<T> {
        Ok(add(&mut self.segment).or_else(|_| {
            self.cut(types);
            add(&mut self.segment)
        })?)
    }

    pub fn finish(mut self) -> Pipeline {
        self.cut(&[]);
        self.pipeline
    }
}

pub struct Builder<'a> {
    pub plan: &'a Plan,
    pub task: &'a Task,
    pub context: &'a Context,
    /// Sees the pipeline of each build side before it runs.
    pub inspect: &'a dyn Fn(&Pipeline),
}

impl Builder<'_> {
    pub fn root(&self) -> Result<Chain> {
        self.chain(self.plan.operators.len() - 1, Vec::new())
    }

    fn chain(&self, index: usize, filters: KeyFilters) -> Result<Chain> {
        let operator = &self.plan.operators[index];
        match (&operator.kind, &operator.children[..]) {
            (OperatorKind::Join(join), _) => self.join(index, join, filters),
            (_, &[child]) => {
                let mut chain = self.chain(child, through(operator, filters))?;
                self.append(&mut chain, index, &self.plan.operators[child].output)?;
                Ok(chain)
            }
            _ => self.leaf(index, &filters),
        }
    }

    #[inline(never)]
    fn leaf(&self, index: usize, filters: &KeyFilters) -> Result<Chain> {
        let (operator, context) = (&self.plan.operators[index], self.context.of(index));
        fn start(context: &Context, source: impl Source + 'static) -> Pipeline {
            Pipeline::new(context.clone(), source)
        }
        let pipeline = match &operator.kind {
            OperatorKind::Input { index } => start(
                &context,
                Input { context: context.clone(), index: *index, types: operator.output.clone() },
            ),
            OperatorKind::Range { step } => {
                let range = self.task.range(index)?;
                start(&context, Range { next: range.start, step: *step, left: range.count })
            }
            OperatorKind::ParquetScan(spec) => {
                let mut spec = spec.clone();
                // A seeded filter must see the very rows that Spark's reader does not skip.
                let is_parent = |each: &&Operator| each.children.contains(&index);
                if self
                    .plan
                    .operators
                    .iter()
                    .find(is_parent)
                    .is_some_and(Operator::is_nondeterministic)
                {
                    spec.filters.clear();
                    spec.host_reads |= !spec.pushed_filters.is_empty();
                }
                let (scan, splits) =
                    (Scan::new(operator, &spec, filters)?, self.task.splits(index, &spec)?);
                start(&context, ParquetSource::new(context.clone(), scan, &operator.output, splits))
            }
            other => unreachable!("{} has children", other.name()),
        };
        Ok(Chain {
            pipeline,
            segment: Segment::new(&context, &operator.output),
            context,
            jit: self.plan.jit,
        })
    }

    #[inline(never)]
    fn append(&self, chain: &mut Chain, index: usize, input: &[DataType]) -> Result<()> {
        let (Operator { kind, exprs, hoisted, output, .. }, context) =
            (&self.plan.operators[index], self.context.of(index));
        let bind = |segment: &mut Segment| segment.program.bind(index, exprs, &segment.columns);
        let pick = |nodes: &[NodeId], exprs: &[usize]| {
            exprs.iter().map(|&expr| nodes[expr]).collect::<Vec<_>>()
        };
        match kind {
            OperatorKind::Filter { conjuncts } => {
                let nodes = chain.fuse(input, bind)?;
                let columns = chain.segment.columns.clone();
                chain.segment.add(context, &pick(&nodes, conjuncts), columns);
            }
            OperatorKind::Project { outputs } => {
                let nodes = chain.fuse(input, bind)?;
                chain.segment.hoist(pick(&nodes, hoisted));
                chain.segment.add(context, &[], pick(&nodes, outputs));
                // Spark computes such a column for every row, whether it is used or not.
                if self.plan.operators[index].is_nondeterministic() {
                    chain.cut(output);
                }
            }
            OperatorKind::Aggregate(spec) => {
                let nodes = chain.fuse(input, bind)?;
                chain.segment.hoist(pick(&nodes, hoisted));
                let segment = std::mem::replace(&mut chain.segment, Segment::new(&context, output));
                let aggregate = Aggregate::new(context.clone(), segment, spec, &nodes, chain.jit)?;
                chain.pipeline.then(context, self.context.holders.add(aggregate));
            }
            OperatorKind::Expand { projections, keeps_order } => {
                let mut program = context.program(input);
                let nodes = program.bind(index, exprs, &(0..input.len()).collect::<Vec<_>>())?;
                let projections =
                    projections.iter().map(|projection| pick(&nodes, projection)).collect();
                let expand = Expand::new(&context, program, projections, *keeps_order);
                chain.then(context, expand, output);
            }
            OperatorKind::Generate { column, kept, outer } => {
                chain.then(context, Generate::new(input, *column, kept, *outer), output)
            }
            OperatorKind::Sort { keys, limit, ranks } => {
                let sort = Sort::new(&context, input, keys, *limit).within(*ranks);
                chain.holding(&context, sort, output)
            }
            OperatorKind::Limit { start, end } => {
                chain.then(context, Limit::new(*start, *end), output)
            }
            OperatorKind::Window(spec) => {
                chain.holding(&context, Window::new(&context, spec, exprs, input)?, output)
            }
            OperatorKind::Partition { count, partitioning, written_columns, checksum } => {
                let partitioner =
                    Partitioner::new(*count, partitioning, input, self.task.round_robin_start());
                let written = &input[..*written_columns];
                let partition =
                    Partition::new(context.clone(), written, *count, partitioner, *checksum);
                chain.holding(&context, partition, output);
            }
            OperatorKind::UnsafeRows => chain.then(context, UnsafeRows::new(input), output),
            OperatorKind::ParquetWrite(spec) => {
                chain.then(context.clone(), Write::new(context, spec, input)?, output)
            }
            OperatorKind::Store => chain.then(context.clone(), Store::new(&context, input), output),
            OperatorKind::Stow { columns } => {
                chain.then(context, Stow { types: input[..*columns].into(), output: None }, output)
            }
            OperatorKind::Unstow { columns } => {
                chain.then(context, Unstow::new(&output[..*columns]), output)
            }
            OperatorKind::Decode => chain.then(context, Decode::new(output), output),
            other => unreachable!("{} does not have one child", other.name()),
        }
        Ok(())
    }
}

/// The filters on an operator's output that hold of its input too.
fn through(operator: &Operator, filters: KeyFilters) -> KeyFilters {
    let passed = match &operator.kind {
        _ if operator.is_nondeterministic() => return Vec::new(),
        OperatorKind::Filter { .. } | OperatorKind::Sort { limit: None, ranks: None, .. } => {
            return filters;
        }
        OperatorKind::Project { outputs } => outputs,
        OperatorKind::Aggregate(aggregate) => &aggregate.keys,
        _ => return Vec::new(),
    };
    let of_input = |(column, set): (usize, _)| match operator.exprs[*passed.get(column)?].kind {
        ExprKind::Column(column) => Some((column, set)),
        _ => None,
    };
    filters.into_iter().filter_map(of_input).collect()
}
