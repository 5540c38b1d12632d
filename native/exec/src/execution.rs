//! One task's run of a plan, and what can be said of a plan without running it.

use std::cell::RefCell;
use std::fmt::Write;
use std::sync::Arc;

use bellows_batch::Batch;
use bellows_expr::Program;
use bellows_memory::{Budget, FixedBudget};
use bellows_plan::{Metric, Plan, Task, malformed, proto, unsupported};

use crate::builder::{Builder, Chain};
use crate::context::Context;
use crate::pipeline::Pipeline;
use crate::{Holders, Host, NoHost, Result};

/// Setting up and pulling both recurse, on a JVM thread whose stack may be only 1 MiB.
const MAX_DEPTH: usize = 100;

enum State {
    New,
    Running(Pipeline),
    Ended,
    Failed,
}

pub struct Execution {
    plan: Plan,
    task: Task,
    context: Context,
    state: State,
}

impl Execution {
    /// Reads nothing until the first pull.
    pub fn new(plan: Plan, task: Task, host: Arc<dyn Host>, budget: Arc<dyn Budget>) -> Self {
        Self {
            context: Context::new(plan.operators.len(), host, budget),
            plan,
            task,
            state: State::New,
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Its operators that can be made to spill, even while it runs.
    pub fn holders(&self) -> Arc<Holders> {
        self.context.holders.clone()
    }

    /// A batch with at least one row, or `None` at the end. Its memory is freed then, or at an error.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let mut pipeline = match std::mem::replace(&mut self.state, State::Failed) {
            State::New => build(&self.plan, &self.task, &self.context, &|_| ())?.finish(),
            State::Running(pipeline) => pipeline,
            State::Ended => {
                self.state = State::Ended;
                return Ok(None);
            }
            State::Failed => return Err(malformed!("the execution has already failed").into()),
        };
        let batch = pipeline.next()?;
        self.state = if batch.is_some() { State::Running(pipeline) } else { State::Ended };
        Ok(batch)
    }

    /// Every metric of every operator, laid out as the plan schema says.
    pub fn metrics(&self) -> Vec<u64> {
        self.context.metrics()
    }

    pub fn metric(&self, operator: usize, metric: Metric) -> u64 {
        self.context.of(operator).get(metric)
    }
}

fn build(
    plan: &Plan,
    task: &Task,
    context: &Context,
    inspect: &dyn Fn(&Pipeline),
) -> Result<Chain> {
    let mut depths: Vec<usize> = Vec::new();
    for operator in &plan.operators {
        depths.push(1 + operator.children.iter().map(|&child| depths[child]).max().unwrap_or(0));
    }
    if depths.last().is_some_and(|&depth| depth > MAX_DEPTH) {
        return Err(unsupported!("a plan is nested more than {MAX_DEPTH} deep").into());
    }
    Builder { plan, task, context, inspect }.root()
}

fn build_on_nothing(plan: &Plan, inspect: &dyn Fn(&Pipeline)) -> Result<Chain> {
    let context = Context::new(
        plan.operators.len(),
        Arc::new(NoHost),
        Arc::new(FixedBudget::new(usize::MAX)),
    );
    build(plan, &Task::empty(plan), &context, inspect)
}

/// Whether a serialised plan can run.
pub fn validate(plan: &[u8]) -> proto::Verdict {
    let chain =
        Plan::decode(plan).map_err(Into::into).and_then(|plan| build_on_nothing(&plan, &|_| ()));
    match chain {
        Ok(Chain { segment, .. }) => {
            let can_fail = segment.columns.iter().map(|&node| segment.program[node].can_fail);
            proto::Verdict { refusal: None, can_fail: can_fail.collect() }
        }
        Err(error) => proto::Verdict { refusal: Some(error.to_string()), can_fail: Vec::new() },
    }
}

/// The plan, its pipelines with the operators that each step fuses, and their loops' IR.
pub fn explain(plan: &Plan) -> Result<String> {
    let text = RefCell::new(plan.to_string());
    let describe = |pipeline: &Pipeline| {
        let (mut text, mut done) = (text.borrow_mut(), None);
        text.push_str("Pipeline\n");
        for (last, loops) in pipeline.loops() {
            let names: Vec<String> = fused(plan, last, done)
                .into_iter()
                .map(|index| format!("{index}: {}", plan.operators[index].kind.name()))
                .collect();
            let _ = writeln!(text, "  {}", names.join(" + "));
            for line in loops.iter().flat_map(|ir| ir.lines()) {
                let _ = writeln!(text, "{}", format!("    {line}").trim_end());
            }
            done = Some(last);
        }
    };
    describe(&build_on_nothing(plan, &describe)?.finish());
    let mut text = text.into_inner();
    for (index, operator) in plan.operators.iter().enumerate() {
        let children = operator.children.iter().map(|&child| &plan.operators[child].output);
        let columns: Vec<_> = children.flatten().cloned().collect();
        let columns = if operator.children.is_empty() { &operator.output } else { &columns };
        let mut program = Program::new(columns);
        let nodes =
            program.bind(index, &operator.exprs, &(0..columns.len()).collect::<Vec<_>>())?;
        for (expr, node) in nodes.into_iter().enumerate() {
            if let Some(reason) = &program[node].callback_reason {
                let _ = writeln!(text, "Spark evaluates e{expr} of operator {index}: {reason}");
            }
        }
    }
    Ok(text)
}

/// The operators on the streamed path after `done`, up to `last`.
fn fused(plan: &Plan, last: usize, done: Option<usize>) -> Vec<usize> {
    let streamed = |&index: &usize| match &plan.operators[index] {
        bellows_plan::Operator {
            kind: bellows_plan::OperatorKind::Join(join), children, ..
        } => Some(children[usize::from(join.build_left)]),
        other => other.children.first().copied(),
    };
    let path = std::iter::successors(Some(last), streamed)
        .take_while(|&index| index == last || Some(index) > done);
    let mut path: Vec<usize> = path.collect();
    path.reverse();
    path
}
