//! Validates and describes a plan without running it.

use std::fmt::Write;
use std::sync::Arc;

use bellows_expr::Program;
use bellows_memory::FixedBudget;
use bellows_plan::{Plan, Task, proto};

use crate::context::Context;
use crate::instantiate::{Instantiator, PipelineBuilder};
use crate::physical_plan::PipelinePlan;
use crate::{Host, PhysicalPlan, Result};

/// Instantiates every pipeline, for a task that has no input.
fn instantiate_all(physical: &Arc<PhysicalPlan>) -> Result<Vec<PipelineBuilder>> {
    let budget = Arc::new(FixedBudget::new(usize::MAX));
    let context = Context::new(physical.plan.operators.len(), Host::without_inputs(), budget);
    let instantiator =
        Instantiator { physical, task: &Arc::new(Task::empty(&physical.plan)), context: &context };
    (0..physical.pipelines.len())
        .map(|pipeline| instantiator.with_empty_build_sides(pipeline))
        .collect()
}

/// Checks whether the native library can run a serialised plan and, if so, reports which of its
/// output columns can throw or need a callback.
pub fn validate(plan: &[u8]) -> proto::Verdict {
    let verdict = || -> Result<proto::Verdict> {
        let physical = Arc::new(PhysicalPlan::new(Plan::decode(plan)?)?);
        let segment = &instantiate_all(&physical)?[physical.root()].segment;
        let nodes = segment.columns.iter().map(|&node| &segment.program[node]);
        let has_no_kernel = |&node| {
            let parts = segment.program.reachable(&[node]);
            parts.into_iter().any(|part| segment.program[part].callback_reason.is_some())
        };
        Ok(proto::Verdict {
            refusal: None,
            can_fail: nodes.map(|node| node.can_fail).collect(),
            calls_back: segment.columns.iter().map(has_no_kernel).collect(),
        })
    };
    verdict().unwrap_or_else(|error| proto::Verdict {
        refusal: Some(error.to_string()),
        ..Default::default()
    })
}

/// Describes a plan: its operators, its pipelines, each pipeline's steps with their Cranelift IR,
/// and the calls that Spark evaluates. Joins are shown as they would run if their build side had
/// unique keys.
pub fn explain(plan: Plan) -> Result<String> {
    let physical = Arc::new(PhysicalPlan::new(plan)?);
    let mut text = format!("{}{physical}", physical.plan);
    for (index, builder) in instantiate_all(&physical)?.into_iter().enumerate() {
        let _ = writeln!(text, "Steps of pipeline {index}");
        describe_steps(&physical.plan, &physical.pipelines[index], builder, &mut text);
    }
    describe_callbacks(&physical.plan, &mut text)?;
    Ok(text)
}

/// Writes a line for each pipeline step, naming the operators fused in it, followed by the IR of
/// the step's loops.
fn describe_steps(
    plan: &Plan,
    pipeline: &PipelinePlan,
    builder: PipelineBuilder,
    text: &mut String,
) {
    let steps = pipeline.steps.iter().map(|step| step.operator);
    let operators: Vec<usize> = [pipeline.source].into_iter().chain(steps).collect();
    let mut previous_last = None;
    for (last, loops) in builder.finish().loops() {
        // Operators are numbered from the leaves up, so a step covers those after the previous
        // step's last operator. An operator that takes several steps is named in each of them.
        let fused = operators
            .iter()
            .filter(|&&index| index == last || (Some(index) > previous_last && index < last));
        let names: Vec<String> =
            fused.map(|&index| format!("{index}: {}", plan.operators[index].kind.name())).collect();
        let _ = writeln!(text, "  {}", names.join(" + "));
        for line in loops.iter().flat_map(|ir| ir.lines()) {
            let _ = writeln!(text, "{}", format!("    {line}").trim_end());
        }
        previous_last = Some(last);
    }
}

/// Writes a line for each call that Spark evaluates, with the reason.
fn describe_callbacks(plan: &Plan, text: &mut String) -> Result<()> {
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
    Ok(())
}
