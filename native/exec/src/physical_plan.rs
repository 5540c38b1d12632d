//! Cuts a tree of operators into pipelines, and routes the runtime filters of joins to the scans
//! below them.
//!
//! The result depends only on the plan. Computing it reads no data and needs no task.

use std::fmt;

use bellows_plan::{
    DataType, ExprKind, Join, Operator, OperatorKind, Plan, PlanError, malformed, unsupported,
};

/// The deepest operator tree allowed. Pulling a batch recurses through the operators, on a JVM
/// thread whose stack may be only 1 MiB.
const MAX_DEPTH: usize = 100;

pub struct PhysicalPlan {
    pub plan: Plan,
    /// A join's build side comes before the pipeline that probes it. The last pipeline outputs the
    /// plan's result.
    pub pipelines: Vec<PipelinePlan>,
}

/// A leaf or a `Partitionwise` operator, and the operators that its rows stream through.
pub struct PipelinePlan {
    /// The source operator's index in the plan.
    pub source: usize,
    /// Present if the source is a `Partitionwise` operator.
    pub rounds: Option<Rounds>,
    /// The runtime filters that the source may apply. Empty unless the source is a scan.
    pub runtime_filters: Vec<RuntimeFilterRoute>,
    pub steps: Vec<PlanStep>,
}

/// What a `Partitionwise` operator runs in each round.
pub struct Rounds {
    /// The index of the pipeline that ends in the operator's child.
    pub body: usize,
    /// The indices of the host's inputs that are read below the operator.
    pub inputs: Vec<usize>,
}

/// An operator of a pipeline, other than its source.
#[derive(Clone, Copy)]
pub struct PlanStep {
    pub operator: usize,
    /// For a join, the index of the pipeline that outputs its build side.
    pub build: Option<usize>,
}

/// A runtime filter on its way from a join down to a scan. A row can affect the result only if the
/// value in its `column` occurs in one key column of the join's build side.
#[derive(Clone, Copy)]
pub struct RuntimeFilterRoute {
    /// The join's operator index.
    pub join: usize,
    /// The key's position among the join's keys.
    pub key: usize,
    pub column: usize,
}

type Routes = Vec<RuntimeFilterRoute>;

impl PhysicalPlan {
    pub fn new(plan: Plan) -> Result<Self, PlanError> {
        let mut depths: Vec<usize> = Vec::new();
        for operator in &plan.operators {
            depths
                .push(1 + operator.children.iter().map(|&child| depths[child]).max().unwrap_or(0));
        }
        if depths.last().is_some_and(|&depth| depth > MAX_DEPTH) {
            return Err(unsupported!("a plan is nested more than {MAX_DEPTH} deep"));
        }
        let mut pipelines = Vec::new();
        add_pipeline(&plan, plan.operators.len() - 1, Vec::new(), &mut pipelines)?;
        Ok(Self { plan, pipelines })
    }

    /// The index of the pipeline that outputs the plan's result.
    pub fn root(&self) -> usize {
        self.pipelines.len() - 1
    }

    /// Whether any scan can filter by the build keys of this join.
    pub fn has_runtime_filter(&self, join: usize) -> bool {
        let mut routes = self.pipelines.iter().flat_map(|pipeline| &pipeline.runtime_filters);
        routes.any(|route| route.join == join)
    }
}

impl PipelinePlan {
    /// The operator whose rows the pipeline outputs.
    pub fn last_operator(&self) -> usize {
        self.steps.last().map_or(self.source, |step| step.operator)
    }
}

/// Adds the pipeline that ends in the operator `last`, after the build sides that it needs, and
/// returns its index. `routes` refer to the output columns of `last`.
fn add_pipeline(
    plan: &Plan,
    last: usize,
    mut routes: Routes,
    pipelines: &mut Vec<PipelinePlan>,
) -> Result<usize, PlanError> {
    let (mut index, mut steps, mut rounds) = (last, Vec::new(), None);
    loop {
        let operator = &plan.operators[index];
        let (input, build) = match (&operator.kind, &operator.children[..]) {
            (OperatorKind::Join(join), &[left, right]) => {
                let (build, probe) = if join.build_left { (left, right) } else { (right, left) };
                let build_routes;
                (build_routes, routes) =
                    push_through_join(index, join, plan.operators[left].output.len(), routes);
                (probe, Some(add_pipeline(plan, build, build_routes, pipelines)?))
            }
            (OperatorKind::Partitionwise, &[child]) => {
                let body = add_pipeline(plan, child, Vec::new(), pipelines)?;
                rounds = Some(Rounds { body, inputs: block_inputs(plan, child)? });
                break;
            }
            (_, &[child]) => {
                routes = push_through(operator, routes);
                (child, None)
            }
            _ => break,
        };
        steps.push(PlanStep { operator: index, build });
        index = input;
    }
    steps.reverse();
    // `index` is now the source, and only a scan can apply a runtime filter.
    routes.retain(|_| matches!(plan.operators[index].kind, OperatorKind::Scan(_)));
    pipelines.push(PipelinePlan { source: index, rounds, runtime_filters: routes, steps });
    Ok(pipelines.len() - 1)
}

/// Returns the indices of the inputs at and below an operator. Every leaf must read column blocks.
fn block_inputs(plan: &Plan, operator: usize) -> Result<Vec<usize>, PlanError> {
    let Operator { kind, children, output, .. } = &plan.operators[operator];
    match kind {
        OperatorKind::Input { index } if *output == [DataType::Binary] => Ok(vec![*index]),
        _ if children.is_empty() => Err(malformed!("a leaf below Partitionwise reads no blocks")),
        _ => {
            let inputs = children.iter().map(|&child| block_inputs(plan, child));
            Ok(inputs.collect::<Result<Vec<_>, _>>()?.concat())
        }
    }
}

/// Pushes the routes on a join's output down to its two inputs, and adds routes for the join's own
/// keys. Returns the routes of the build side, then those of the probe side.
fn push_through_join(
    index: usize,
    join: &Join,
    left_columns: usize,
    routes: Routes,
) -> (Routes, Routes) {
    let (left, mut right): (Routes, Routes) =
        routes.into_iter().partition(|route| route.column < left_columns);
    right.iter_mut().for_each(|route| route.column -= left_columns);
    right.retain(|_| join.outputs_both_sides());
    let (mut build_routes, mut probe_routes) =
        if join.build_left { (left, right) } else { (right, left) };
    // Dropping rows from one side can leave rows of the other side unmatched. So a side is not
    // filtered if the join may output the other side's rows without a partner.
    build_routes.retain(|_| !join.keeps_unmatched_probe_rows());
    probe_routes.retain(|_| !join.tracks_build_rows());
    if !join.keeps_unmatched_probe_rows() {
        let keys = join.probe_keys.iter().enumerate();
        probe_routes.extend(keys.map(|(key, &column)| RuntimeFilterRoute {
            join: index,
            key,
            column,
        }));
    }
    (build_routes, probe_routes)
}

/// Pushes the routes on an operator's output down to its input, and drops those that cannot pass
/// through it.
fn push_through(operator: &Operator, routes: Routes) -> Routes {
    let outputs = match &operator.kind {
        _ if operator.is_nondeterministic() => return Vec::new(),
        OperatorKind::Filter { .. } | OperatorKind::Sort { limit: None, ranks: None, .. } => {
            return routes;
        }
        OperatorKind::Project { outputs } => outputs,
        OperatorKind::Aggregate(aggregate) => &aggregate.keys,
        _ => return Vec::new(),
    };
    let to_input =
        |route: RuntimeFilterRoute| match operator.exprs[*outputs.get(route.column)?].kind {
            ExprKind::Column(column) => Some(RuntimeFilterRoute { column, ..route }),
            _ => None,
        };
    routes.into_iter().filter_map(to_input).collect()
}

impl fmt::Display for PhysicalPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |operator: usize| self.plan.operators[operator].kind.name();
        for (index, pipeline) in self.pipelines.iter().enumerate() {
            write!(f, "Pipeline {index} = {}: {}", pipeline.source, name(pipeline.source))?;
            if let Some(rounds) = &pipeline.rounds {
                write!(f, " (runs pipeline {})", rounds.body)?;
            }
            for step in &pipeline.steps {
                write!(f, " -> {}: {}", step.operator, name(step.operator))?;
                if let Some(build) = step.build {
                    write!(f, " (builds on pipeline {build})")?;
                }
            }
            writeln!(f)?;
            for RuntimeFilterRoute { join, key, column } in &pipeline.runtime_filters {
                writeln!(
                    f,
                    "    runtime filter on column {column}, from key {key} of join {join}"
                )?;
            }
        }
        Ok(())
    }
}
