//! Turns a pipeline of the physical plan into operators that hold one task's state.
//!
//! A pipeline is instantiated only after the build sides of its joins have run, because the
//! contents of a hash table decide the join strategy, and which rows the scan below the join may
//! skip.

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

/// The hash tables whose runtime filters may be applied, keyed by their join's operator index.
type BuiltTables = BTreeMap<usize, Arc<JoinTable>>;

/// The result of running a join's build side.
enum BuildOutcome {
    Built(BuildSide),
    /// The build side failed. The error is thrown only if Spark's join would have read this side.
    Failed(Error),
}

pub struct Instantiator<'a> {
    pub physical: &'a Arc<PhysicalPlan>,
    pub task: &'a Arc<Task>,
    pub context: &'a Context,
}

impl Instantiator<'_> {
    fn plan(&self) -> &Plan {
        &self.physical.plan
    }

    /// The description of the join at this operator index.
    fn join(&self, operator: usize) -> &Join {
        match &self.plan().operators[operator].kind {
            OperatorKind::Join(join) => join,
            other => unreachable!("{} has no build side", other.name()),
        }
    }

    /// Runs every build side, and returns the pipeline that outputs the plan's result.
    pub fn start(&self) -> Result<PipelineBuilder> {
        self.start_pipeline(self.physical.root(), BuiltTables::new())
    }

    /// Instantiates a pipeline as if its build sides were empty, without running anything.
    pub fn with_empty_build_sides(&self, pipeline: usize) -> Result<PipelineBuilder> {
        let mut outcomes = Vec::new();
        for (join, _) in self.joins_top_down(pipeline) {
            outcomes.push(BuildOutcome::Built(BuildSide::Table(self.empty_table(join)?)));
        }
        self.instantiate(pipeline, outcomes, &BuiltTables::new())
    }

    /// Returns each join's operator index and the pipeline of its build side, topmost join first.
    fn joins_top_down(&self, pipeline: usize) -> impl Iterator<Item = (usize, usize)> {
        let steps = self.physical.pipelines[pipeline].steps.iter().rev();
        steps.filter_map(|step| Some((step.operator, step.build?)))
    }

    /// Runs a pipeline's build sides, and then instantiates it. The topmost join is built first, so
    /// that its keys can filter the build sides below it.
    fn start_pipeline(&self, pipeline: usize, mut tables: BuiltTables) -> Result<PipelineBuilder> {
        let (mut outcomes, mut is_skipped) = (Vec::new(), false);
        for (join, build) in self.joins_top_down(pipeline) {
            // Nothing below a join that outputs nothing is run, as AQE would drop it too.
            if is_skipped {
                outcomes.push(BuildOutcome::Built(BuildSide::Table(self.empty_table(join)?)));
                continue;
            }
            outcomes.push(match self.run_build_side(join, build, &tables) {
                Ok(side) => {
 is_skipped = matches!(&side, BuildSide::Table(table) if joins::skips_probe_side(self.join(join), table));
                    if let BuildSide::Table(table) = &side
                        && self.physical.has_runtime_filter(join)
                    {
                        tables.insert(join, table.clone());
                    }
                    BuildOutcome::Built(side)
                }
                Err(error)
                    if error.may_be_row_error() && self.join(join).can_delay_build_error() =>
                {
                    // Any probe row with a non-null key must trigger the error, so no runtime
                    // filter may drop one.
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
        let shared_id = self.task.shared_table(join);
        BuildSide::read(
            &self.context.for_operator(join),
            shared_id,
            (types, &self.join(join).build_keys),
            || {
                // A shared table must not be filtered by this task's runtime filters, because the
                // other tasks that read it have different ones.
                let tables = if shared_id.is_some() { BuiltTables::new() } else { tables.clone() };
                Ok(self.start_pipeline(build, tables)?.finish())
            },
        )
    }

    /// Creates a pipeline's operators. `outcomes` has one entry for each join, topmost first.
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
