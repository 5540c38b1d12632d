//! A run of filters, projections and probes as one program, and the transform that yields its columns.

use bellows_batch::{BATCH_BYTES, BATCH_ROWS, Batch};
use bellows_expr::{Evaluator, Failure, NodeId, Program};
use bellows_plan::{DataType, Metric};

use crate::Result;
use crate::context::Context;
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

    /// Runs `work` on a batch, and credits each fused operator with the rows that came out of it.
    pub fn tallied<T>(
        &self,
        context: &Context,
        rows: usize,
        work: impl FnOnce(&mut Tally) -> T,
    ) -> T {
        let mut dropped = vec![0; self.filters.len()];
        let result = work(&mut Tally { context, dropped: &mut dropped });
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
                pace: Pace::new(&self.program),
                segment: self,
                context,
                passes,
                ready: None,
                failure: None,
            },
        ))
    }
}

/// How many rows a program may take at once, if its values can be of any size. It starts with a
/// few, and takes more while they stay small.
pub struct Pace(pub usize);

impl Pace {
    pub fn new(program: &Program) -> Self {
        Self(if program.may_inflate() { 16 } else { BATCH_ROWS })
    }

    pub fn observe(&mut self, batch: &Batch, evaluator: &Evaluator) {
        let row_bytes = evaluator.inflated_bytes.div_ceil(batch.rows).max(1);
        self.0 = (BATCH_BYTES / row_bytes).min(4 * self.0).clamp(1, BATCH_ROWS);
    }
}

pub struct Projection {
    segment: Segment,
    pace: Pace,
    context: Context,
    passes: Passes,
    ready: Option<Batch>,
    /// Raised only if rows are wanted past those before it, which under a limit they may not be.
    failure: Option<Failure>,
}

impl Transform for Projection {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let Segment { program, columns, .. } = &self.segment;
        let mut evaluator = Evaluator::new(program, &batch);
        self.segment.tallied(&self.context, batch.rows, |tally| {
            self.passes.run(program, &mut evaluator, tally)
        });
        if evaluator.rows() > 0 {
            self.ready =
                Some(Batch { columns: evaluator.columns(columns), rows: evaluator.rows() });
        }
        self.pace.observe(&batch, &evaluator);
        self.failure = self.segment.failure(&batch, evaluator);
        Ok(())
    }

    fn wanted_rows(&self) -> usize {
        self.pace.0
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        match self.ready.take() {
            None => self.failure.take().map_or(Ok(None), |failure| Err(failure.into())),
            ready => Ok(ready),
        }
    }

    fn loops(&self) -> Vec<String> {
        self.passes.loops(&self.segment.program).collect()
    }
}
