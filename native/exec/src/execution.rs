//! One task's run of a physical plan.

use std::sync::Arc;

use bellows_memory::Budget;
use bellows_plan::{Metric, Plan, Task, malformed};
use bellows_vector::Batch;

use crate::context::Context;
use crate::instantiate::Instantiator;
use crate::pipeline::Pipeline;
use crate::{Holders, Host, PhysicalPlan, Result};

enum State {
    New,
    Running(Pipeline),
    Ended,
    Failed,
}

pub struct Execution {
    physical: PhysicalPlan,
    task: Task,
    context: Context,
    state: State,
}

impl Execution {
    /// Reads nothing until the first pull.
    pub fn new(physical: PhysicalPlan, task: Task, host: Host, budget: Arc<dyn Budget>) -> Self {
        Self {
            context: Context::new(physical.plan.operators.len(), host, budget),
            physical,
            task,
            state: State::New,
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.physical.plan
    }

    /// Its operators that can be made to spill, even while it runs.
    pub fn holders(&self) -> Arc<Holders> {
        self.context.holders.clone()
    }

    /// A batch with at least one row, or `None` at the end. Its memory is freed then, or at an error.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let mut pipeline = match std::mem::replace(&mut self.state, State::Failed) {
            State::New => {
                let Self { physical, task, context, .. } = self;
                Instantiator { physical, task, context }.start()?.finish()
            }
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
