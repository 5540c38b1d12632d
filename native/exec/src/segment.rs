//! A run of filters, projections and probes as one program, and the transform that yields its columns.

use bellows_expr::{Evaluator, Failure, NodeId, Program};
use bellows_plan::{DataType, Metric};
use bellows_vector::Batch;

use crate::Result;
use crate::context::Context;
use crate::pace::Pace;
use crate::passes::{Filter, Passes, Planner, Tally};
use crate::pipeline::Transform;

pub struct Segment {
    pub program: Program,
    /// The node of each column of the last operator.
    pub columns: Vec<NodeId>,
    filters: Vec<NodeId>,
    /// What Spark computes ahead of its place, and how many of the filters come before each.
    hoisted: Vec<(NodeId, usize)>,
    /// Each fused operator, and how many of the filters come before its end.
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

    /// Ends an operator whose expressions have been bound.
    pub fn add(&mut self, operator: Context, filters: &[NodeId], columns: Vec<NodeId>) {
        self.filters.extend(filters);
        self.operators.push((operator, self.filters.len()));
        self.columns = columns;
    }

    pub fn hoist(&mut self, nodes: Vec<NodeId>) {
        let failing = nodes.into_iter().filter(|&node| self.program[node].can_fail);
        self.hoisted.extend(failing.map(|node| (node, self.filters.len())));
    }

    /// The error of the first row that failed. If it has several, a hoisted expression's comes first.
    pub fn failure(&self, batch: &Batch, evaluator: Evaluator) -> Option<Failure> {
        let row = batch.slice(evaluator.failed_row()?, 1);
        let (mut again, mut applied) = (Evaluator::new(&self.program, &row), 0);
        for &(node, filters) in &self.hoisted {
            for &filter in &self.filters[std::mem::replace(&mut applied, filters)..filters] {
                if again.rows() > 0 {
                    again.filter(filter);
                }
            }
            again.columns(&[node]);
        }
        again.into_failure().or(evaluator.into_failure())
    }

    pub fn filters(&self) -> Vec<Filter> {
        self.filters.iter().copied().enumerate().collect()
    }

    /// Runs `work` on an evaluator, and credits each fused operator with the rows that came out of it.
    pub fn tallied<T>(
        &self,
        context: &Context,
        evaluator: &mut Evaluator,
        work: impl FnOnce(&mut Evaluator, &mut Tally) -> T,
    ) -> T {
        let (mut dropped, taken) = (vec![0; self.filters.len()], evaluator.unfinished_rows());
        let result = work(evaluator, &mut Tally { context, dropped: &mut dropped });
        let rows = taken - evaluator.postponed_rows();
        // The pipeline counts the rows of the step's own operator.
        for (operator, filters) in
            self.operators.iter().filter(|(each, _)| each.operator != context.operator)
        {
            operator.add(Metric::OutputRows, rows - dropped[..*filters].iter().sum::<usize>());
        }
        result
    }

    /// The transform and its last operator, or `None` if nothing has been fused.
    pub fn into_transform(self, jit: bool) -> Option<(Context, Projection)> {
        let context = self.operators.last()?.0.clone();
        let passes = Planner::new(&self.program, jit).passes(&self.filters(), &self.columns);
        Some((
            context.clone(),
            Projection {
                pace: Pace::of(&context, &self.program),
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
    pace: Pace,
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
        self.pace.rows()
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some(batch) = self.input.take() else {
            // Raised only if rows are wanted past those before it, which under a limit they may not be.
            return self.pace.take_failure().map_or(Ok(None), |failure| Err(failure.into()));
        };
        let Segment { program, columns, .. } = &self.segment;
        let mut evaluator = self.pace.start(program, &batch);
        let output = self.segment.tallied(&self.context, &mut evaluator, |evaluator, tally| {
            self.passes.run(program, evaluator, tally);
            let columns =
                if evaluator.rows() > 0 { evaluator.columns(columns) } else { Vec::new() };
            Batch { columns, rows: evaluator.rows() }
        });
        self.pace.end(evaluator, |evaluator| self.segment.failure(&batch, evaluator))?;
        self.input = self.pace.has_pending().then_some(batch);
        Ok(Some(output))
    }

    fn loops(&self) -> Vec<String> {
        self.passes.loops(&self.segment.program).collect()
    }
}
