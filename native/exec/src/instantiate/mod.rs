//! Turns a pipeline of the physical plan into operators that hold one task's state.
//!
//! A pipeline is instantiated only after the build sides of its joins have run. What a hash table holds
//! decides how the join is done, and what the scan below it may skip.

mod joins;
mod operators;
mod pipeline_builder;

use std::collections::BTreeMap;
use std::sync::Arc;

use bellows_plan::{Join, OperatorKind, Plan, Task};

pub use self::pipeline_builder::PipelineBuilder;
use crate::context::Context;
use crate::join::{BuildSide, JoinTable};
use crate::physical_plan::{PhysicalPlan, PlanStep};
use crate::{Error, Result};

/// The hash tables whose runtime filters may be applied, by their joins' operator indexes.
type BuiltTables = BTreeMap<usize, Arc<JoinTable>>;

/// What became of a join's build side.
enum BuildOutcome {
    Built(BuildSide),
    /// The error is thrown only if Spark's join would have read this side.
    Failed(Error),
}

pub struct Instantiator<'a> {
    pub physical: &'a PhysicalPlan,
    pub task: &'a Task,
    pub context: &'a Context,
}

impl Instantiator<'_> {
    fn plan(&self) -> &Plan {
        &self.physical.plan
    }

    fn join(&self, operator: usize) -> &Join {
        match &self.plan().operators[operator].kind {
            OperatorKind::Join(join) => join,
            other => unreachable!("{} has no build side", other.name()),
        }
    }

    /// Runs every build side, and returns the pipeline that yields the plan's result.
    pub fn start(&self) -> Result<PipelineBuilder> {
        self.start_pipeline(self.physical.root(), BuiltTables::new())
    }

    /// Instantiates a pipeline as if its build sides were empty, and so runs nothing.
    pub fn with_empty_build_sides(&self, pipeline: usize) -> Result<PipelineBuilder> {
        let mut outcomes = Vec::new();
        for (join, _) in self.joins_top_down(pipeline) {
            outcomes.push(BuildOutcome::Built(BuildSide::Table(self.empty_table(join)?)));
        }
        self.instantiate(pipeline, outcomes, &BuiltTables::new())
    }

    /// Each of a pipeline's joins, and the pipeline of its build side.
    fn joins_top_down(&self, pipeline: usize) -> impl Iterator<Item = (usize, usize)> {
        let steps = self.physical.pipelines[pipeline].steps.iter().rev();
        steps.filter_map(|step| Some((step.operator, step.build?)))
    }

    /// The topmost join is built first, so that its keys can filter the build sides below it.
    fn start_pipeline(&self, pipeline: usize, mut tables: BuiltTables) -> Result<PipelineBuilder> {
        let mut outcomes = Vec::new();
        for (join, build) in self.joins_top_down(pipeline) {
            outcomes.push(match self.run_build_side(join, build, &tables) {
                Ok(side) => {
                    if let BuildSide::Table(table) = &side
                        && self.physical.has_runtime_filter(join)
                    {
                        tables.insert(join, table.clone());
                    }
                    BuildOutcome::Built(side)
                }
                Err(error) if error.may_be_of_a_row() && self.join(join).builds_buffered_side() => {
                    // Any probe row with a key makes the error due, so none may be filtered out.
                    tables.clear();
                    BuildOutcome::Failed(error)
                }
                Err(error) => return Err(error),
            });
        }
        self.instantiate(pipeline, outcomes, &tables)
    }

    fn run_build_side(&self, join: usize, build: usize, tables: &BuiltTables) -> Result<BuildSide> {
        let types = &self.plan().operators[self.physical.pipelines[build].last_operator()].output;
        let shared_name = self.task.shared_table(join);
        BuildSide::read(
            &self.context.of(join),
            shared_name,
            (types, &self.join(join).build_keys),
            || {
                // The other tasks that share the table have runtime filters of their own.
                let tables =
                    if shared_name.is_some() { BuiltTables::new() } else { tables.clone() };
                Ok(self.start_pipeline(build, tables)?.finish())
            },
        )
    }

    /// `outcomes` has one entry for each join, from the top down.
    fn instantiate(
        &self,
        pipeline: usize,
        mut outcomes: Vec<BuildOutcome>,
        tables: &BuiltTables,
    ) -> Result<PipelineBuilder> {
        let pipeline = &self.physical.pipelines[pipeline];
        let (mut builder, mut previous) = (self.source(pipeline, tables)?, pipeline.source);
        for &PlanStep { operator, build } in &pipeline.steps {
            let input = &self.plan().operators[previous].output;
            match build.and_then(|_| outcomes.pop()) {
                Some(outcome) => self.append_join(&mut builder, operator, outcome, input)?,
                None => self.append(&mut builder, operator, input)?,
            }
            previous = operator;
        }
        Ok(builder)
    }
}
