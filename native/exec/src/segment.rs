//! A segment fuses consecutive filters, projections and join probes into one program.
//! [`Projection`] is the transform that runs a segment and outputs its columns.

use bellows_expr::{Evaluator, Failure, NodeId, Program};
use bellows_plan::{DataType, Metric};
use bellows_vector::Batch;

use crate::Result;
use crate::batch_sizer::BatchSizer;
use crate::context::Context;
use crate::passes::{Filter, PassMetrics, PassPlanner, Passes};
use crate::pipeline::Transform;

pub struct Segment {
    pub program: Program,
    /// The node of each output column of the last fused operator.
    pub columns: Vec<NodeId>,
    /// The predicates of all the fused operators, in the order of evaluation.
    filters: Vec<NodeId>,
    /// Expressions that can throw and that Spark evaluates early, as it does common subexpressions.
    /// Each comes with the number of filters that run before it.
    hoisted: Vec<(NodeId, usize)>,
    /// Each fused operator, and the number of filters up to and including its own.
    operators: Vec<(Context, usize)>,
}

impl Segment {
    pub fn new(context: &Context, types: &[DataType]) -> Self {
        let columns = (0..types.len()).collect();
        Self {
            program: context.program(types),
            columns,
            filters: Vec::new(),
            hoisted: Vec::new(),
            operators: Vec::new(),
        }
    }

    /// Appends an operator whose expressions are already bound in the program. `columns` are its
    /// outputs.
    pub fn add_operator(&mut self, operator: Context, filters: &[NodeId], columns: Vec<NodeId>) {
        self.filters.extend(filters);
        self.operators.push((operator, self.filters.len()));
        self.columns = columns;
    }

    /// Records that Spark evaluates `nodes` before the next operator's other expressions.
    pub fn hoist(&mut self, nodes: Vec<NodeId>) {
        let fallible = nodes.into_iter().filter(|&node| self.program[node].can_fail);
        self.hoisted.extend(fallible.map(|node| (node, self.filters.len())));
    }

    /// Returns the error of the first row that failed. If several expressions fail on that row,
    /// Spark throws a hoisted expression's error. So the hoisted expressions are evaluated again on
    /// the row, and an error from them takes precedence.
    pub fn failure(&self, batch: &Batch, evaluator: Evaluator) -> Option<Failure> {
        let row = batch.slice(evaluator.failed_row()?, 1);
        let (mut replay, mut applied) = (Evaluator::new(&self.program, &row), 0);
        for &(node, filters) in &self.hoisted {
            // Apply the filters between the previous hoisted expression and this one.
            for &filter in &self.filters[std::mem::replace(&mut applied, filters)..filters] {
                if replay.rows() > 0 {
                    replay.filter(filter);
                }
            }
            replay.columns(&[node]);
        }
        replay.into_failure().or(evaluator.into_failure())
    }

    pub fn filters(&self) -> Vec<Filter> {
        self.filters.iter().copied().enumerate().collect()
    }

    /// Runs `work` on the evaluator, and then adds each fused operator's output rows to its
    /// metrics.
    pub fn with_metrics<T>(
        &self,
        context: &Context,
        evaluator: &mut Evaluator,
        work: impl FnOnce(&mut Evaluator, &mut PassMetrics) -> T,
    ) -> T {
        let mut dropped = vec![0; self.filters.len()];
        let input_rows = evaluator.unfinished_rows();
        let result = work(evaluator, &mut PassMetrics { context, dropped: &mut dropped });
        let rows = input_rows - evaluator.postponed_rows();
        // Skip the operator that `context` belongs to, because the pipeline already counts its
        // output rows.
        for (operator, filters) in
            self.operators.iter().filter(|(fused, _)| fused.operator != context.operator)
        {
            operator.add(Metric::OutputRows, rows - dropped[..*filters].iter().sum::<usize>());
        }
        result
    }

    /// Returns the context of the last fused operator and the transform that runs the segment, or
    /// `None` if the segment is empty.
    pub fn into_transform(self, jit: bool) -> Option<(Context, Projection)> {
        let context = self.operators.last()?.0.clone();
        let passes = PassPlanner::new(&self.program, jit).passes(&self.filters(), &self.columns);
        Some((
            context.clone(),
            Projection {
                sizer: BatchSizer::for_program(&context, &self.program),
                segment: self,
                context,
                passes,
                input: None,
            },
        ))
    }
}

pub struct Projection {
    segment: Segment,
    sizer: BatchSizer,
    context: Context,
    passes: Passes,
    input: Option<Batch>,
}

impl Transform for Projection {
    fn push(&mut self, batch: Batch) -> Result<()> {
        self.input = Some(batch);
        Ok(())
    }

    fn wanted_rows(&self) -> usize {
        self.sizer.max_rows()
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some(batch) = self.input.take() else {
            // A pending error is thrown only when the consumer pulls past the rows that precede the
            // failed row. Under a limit, the consumer may stop sooner.
            return self.sizer.take_failure().map_or(Ok(None), |failure| Err(failure.into()));
        };
        let Segment { program, columns, .. } = &self.segment;
        let mut evaluator = self.sizer.start_evaluator(program, &batch);
        let output =
            self.segment.with_metrics(&self.context, &mut evaluator, |evaluator, metrics| {
                self.passes.run(program, evaluator, metrics);
                let columns =
                    if evaluator.rows() > 0 { evaluator.columns(columns) } else { Vec::new() };
                Batch { columns, rows: evaluator.rows() }
            });
        self.sizer
            .finish_evaluator(evaluator, |evaluator| self.segment.failure(&batch, evaluator))?;
        self.input = self.sizer.has_pending().then_some(batch);
        Ok(Some(output))
    }

    fn loops(&self) -> Vec<String> {
        self.passes.loops(&self.segment.program).collect()
    }
}
