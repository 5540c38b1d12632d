//! Cuts a plan into pipelines and fused segments.
//!
//! A join's build side runs here, before its probe side is set up, because what the table holds
//! decides how the join is done and what the probe side's scan may skip.

use std::sync::Arc;

use bellows_expr::NodeId;
use bellows_memory::FixedBudget;
use bellows_parquet::{KeySet, Scan};
use bellows_plan::{
    DataType, ExprKind, Join, JoinKind, Operator, OperatorKind, Plan, PlanError, Task,
};
use bellows_shuffle::Partitioner;

use crate::Result;
use crate::aggregate::Aggregate;
use crate::context::Context;
use crate::exchange::{Decode, Partition};
use crate::expand::Expand;
use crate::generate::Generate;
use crate::join::{self, JoinTable, Pairs};
use crate::limit::Limit;
use crate::pipeline::{Pipeline, Source, Transform};
use crate::scan::ParquetSource;
use crate::segment::Segment;
use crate::sort::Sort;
use crate::sources::{Input, Range};
use crate::unsafe_rows::UnsafeRows;
use crate::window::Window;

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
                // Spark's filter would see the rows that these skip.
                let is_parent = |each: &&Operator| each.children.contains(&index);
                if self
                    .plan
                    .operators
                    .iter()
                    .find(is_parent)
                    .is_some_and(Operator::is_nondeterministic)
                {
                    spec.filters.clear();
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
                chain.pipeline.then(
                    context.clone(),
                    Aggregate::new(context, segment, spec, &nodes, chain.jit)?,
                );
            }
            OperatorKind::Expand { projections } => {
                let mut program = context.program(input);
                let nodes = program.bind(index, exprs, &(0..input.len()).collect::<Vec<_>>())?;
                let projections =
                    projections.iter().map(|projection| pick(&nodes, projection)).collect();
                chain.then(context, Expand::new(program, projections), output);
            }
            OperatorKind::Generate { column, kept, outer } => {
                chain.then(context, Generate::new(input, *column, kept, *outer), output)
            }
            OperatorKind::Sort { keys, limit } => {
                chain.then(context.clone(), Sort::new(&context, input, keys, *limit), output)
            }
            OperatorKind::Limit { start, end } => {
                chain.then(context, Limit::new(*start, *end), output)
            }
            OperatorKind::Window(spec) => {
                chain.then(context.clone(), Window::new(&context, spec, exprs, input)?, output)
            }
            OperatorKind::Partition { count, partitioning, written_columns } => {
                let partitioner =
                    Partitioner::new(*count, partitioning, input, self.task.round_robin_start());
                chain.then(
                    context.clone(),
                    Partition::new(context, &input[..*written_columns], *count, partitioner),
                    output,
                );
            }
            OperatorKind::UnsafeRows => chain.then(context, UnsafeRows::new(input), output),
            OperatorKind::Decode => chain.then(context, Decode::new(output), output),
            other => unreachable!("{} does not have one child", other.name()),
        }
        Ok(())
    }

    fn join(&self, index: usize, join: &Join, filters: KeyFilters) -> Result<Chain> {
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

        let table = self.table(index, join, build, of_build)?;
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
        self.probe(&mut chain, index, join, table, &self.plan.operators[probe].output)?;
        Ok(chain)
    }

    fn table(
        &self,
        index: usize,
        join: &Join,
        build: usize,
        filters: KeyFilters,
    ) -> Result<Arc<JoinTable>> {
        let run = |context: &Context, filters| {
            let pipeline = self.chain(build, filters)?.finish();
            (self.inspect)(&pipeline);
            JoinTable::build(
                context,
                pipeline,
                &self.plan.operators[build].output,
                &join.build_keys,
            )
        };
        match self.task.shared_table(index) {
            // It outlives this task, so the task's budget cannot hold it.
            Some(name) => {
                let context =
                    self.context.of(index).detached(Arc::new(FixedBudget::new(usize::MAX)));
                join::shared_table(name, || run(&context, Vec::new()))
            }
            None => run(&self.context.of(index), filters).map(Arc::new),
        }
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
        if !join.keeps_unmatched_probe_rows() {
            chain.fuse(input, |segment| join::guard(segment, join, &table))?;
        }
        chain.then(
            context.clone(),
            Pairs::new(&context, join, exprs, table.clone(), input)?,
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

/// The filters on an operator's output that hold of its input too.
fn through(operator: &Operator, filters: KeyFilters) -> KeyFilters {
    let passed = match &operator.kind {
        _ if operator.is_nondeterministic() => return Vec::new(),
        OperatorKind::Filter { .. } | OperatorKind::Sort { limit: None, .. } => return filters,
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
