//! The hash aggregate. It also runs the segment of filters, projections and probes below it.
//!
//! While the hash table is small and no new groups appear, one compiled loop filters each row,
//! finds its group and updates it. Otherwise the keys are looked up a batch at a time, which hides
//! cache misses and can add new groups, and a second loop does the updates.

mod accumulators;
mod functions;
mod groups;
mod summaries;
mod surrogate_keys;

use bellows_aggregate::Targets;
use bellows_expr::{Evaluator, Intrinsic, NodeId, Program};
use bellows_hash::{KeyLayout, KeyTable, MAX_SMALL_TABLE_KEYS};
use bellows_jit::{Grouping, Sink};
use bellows_plan::{Aggregate as Spec, AggregateFunction, DataType, PhysicalType};
use bellows_vector::Batch;

pub use accumulators::Accumulators;
pub use functions::AggregateBinder;

use self::groups::Groups;
use self::surrogate_keys::SurrogateKeys;
use crate::Result;
use crate::batch_sizer::BatchSizer;
use crate::context::Context;
use crate::passes::{CompiledLoop, PassMetrics, PassPlanner, Passes};
use crate::pipeline::Transform;
use crate::segment::Segment;
use crate::spill::Spill;

/// Updates with more calls than this are not compiled into one loop. Several loops compute the
/// arguments instead, and the accumulators are updated from those arrays.
const MAX_UPDATE_CALLS: usize = 400;

pub struct Aggregate {
    segment: Segment,
    sizer: BatchSizer,
    /// An input batch of which `sizer` has evaluated only a part, to limit memory. `pull` adds the
    /// rest, after it has output any groups that are ready.
    unfinished: Option<Batch>,
    loops: Loops,
    groups: Groups,
    surrogate_keys: SurrogateKeys,
}

/// The stages that take a batch from the segment's input to the groups, in the order that they run.
struct Loops {
    keys: Vec<NodeId>,
    /// The filters that always run first.
    leading_filters: Passes,
    /// The fast path: one loop that applies the remaining filters, finds each row's group and
    /// updates it.
    fused_loop: Option<CompiledLoop>,
    /// For the rows that the fast path leaves: applies the remaining filters and computes the keys.
    remaining_passes: Passes,
    /// Updates the groups of those rows, once their keys have been looked up.
    update_loop: Option<CompiledLoop>,
}

impl Aggregate {
    /// `nodes` has the node of each of the operator's expressions in the segment's program.
    pub fn new(
        context: Context,
        mut segment: Segment,
        spec: &Spec,
        nodes: &[NodeId],
        jit: bool,
    ) -> Result<Self> {
        let mut keys: Vec<NodeId> = spec.keys.iter().map(|&key| nodes[key]).collect();
        let can_regroup =
            |function: &AggregateFunction| can_be_regrouped(function, &segment.program, nodes);
        let surrogate_keys =
            match spec.may_output_duplicate_groups && spec.functions.iter().all(can_regroup) {
                true => SurrogateKeys::new(&context, &mut segment.program, &mut keys)?,
                false => SurrogateKeys::none(&context),
            };
        let layouts: Vec<PhysicalType> =
            keys.iter().map(|&key| segment.program.data_type(key).physical()).collect();
        let layout = KeyLayout::new(&layouts, true);
        let mut binder = AggregateBinder::new(&mut segment.program, layout.words);
        spec.functions
            .iter()
            .enumerate()
            .try_for_each(|(index, function)| binder.add(index, function, nodes))?;
        let accumulators = binder.finish();
        let table = KeyTable::new(layout.clone(), accumulators.initial());

        let values = [keys.clone(), accumulators.args()].concat();
        let program = &segment.program;
        let calls = program.reachable(&values).len() + accumulators.entries.len();
        let updates =
            accumulators.compilable_updates().filter(|_| jit && calls <= MAX_UPDATE_CALLS);
        let mut planner = PassPlanner::new(program, jit);
        let (leading_filters, pending) = planner.split(&segment.filters(), &values);
        let mut compile = |filters: &[_], grouping| {
            let sink = Sink::Update { grouping, updates: updates.clone()?, stride: table.stride() };
            Some(planner.compile(filters, sink))
        };
        let fused_loop = match layouts.iter().copied().all(bellows_jit::can_pack) {
            _ if keys.is_empty() => compile(&pending, Grouping::Single),
            true => compile(&pending, Grouping::Keys(keys.clone(), layout)),
            false => None,
        };
        let update_loop = if keys.is_empty() || accumulators.entries.is_empty() {
            None
        } else {
            compile(&[], Grouping::GroupIds)
        };
        // Without keys, the fused loop stops only at rows where any other loop would stop too. So
        // the rows that it leaves go straight to the evaluator.
        planner.jit &= !(keys.is_empty() && fused_loop.is_some());
        let remaining_passes =
            planner.passes(&pending, if update_loop.is_some() { &keys } else { &values });
        let types =
            |nodes: &[NodeId]| nodes.iter().map(|&node| program.data_type(node).clone()).collect();
        let types = (types(&keys), types(&accumulators.args()));
        Ok(Self {
            sizer: BatchSizer::for_program(&context, program),
            segment,
            unfinished: None,
            loops: Loops { keys, leading_filters, fused_loop, remaining_passes, update_loop },
            groups: Groups::new(
                context,
                table,
                accumulators,
                types,
                spec.may_output_duplicate_groups,
            ),
            surrogate_keys,
        })
    }
}

/// Whether a group's rows may be aggregated in several parts, as can happen with surrogate keys.
/// This is false for a function that depends on the rows' order or is costly to merge, and for a
/// floating-point sum whose rounding would change.
fn can_be_regrouped(function: &AggregateFunction, program: &Program, nodes: &[NodeId]) -> bool {
    // A sum in a double counts as exact if its inputs are small integers or unscaled decimals.
    let sums_without_rounding = |arg: NodeId| match program.data_type(arg) {
        _ if function.buffer_types.first() != Some(&DataType::Double) => true,
        DataType::Byte | DataType::Short | DataType::Int => true,
        _ => program[arg].intrinsic == Some(Intrinsic::UnscaledValue),
    };
    match function.name.as_str() {
        "count" | "max" | "min" | "moments" => true,
        "avg" | "sum" => {
            function.args.first().is_some_and(|&arg| sums_without_rounding(nodes[arg]))
        }
        _ => false,
    }
}

impl Loops {
    /// Filters the evaluator's rows, and adds those that pass to their groups.
    fn add(
        &mut self,
        groups: &mut Groups,
        program: &Program,
        evaluator: &mut Evaluator,
        metrics: &mut PassMetrics,
    ) -> Result<()> {
        self.leading_filters.run(program, evaluator, metrics);
        let fits_cpu_cache =
            (1..=MAX_SMALL_TABLE_KEYS).contains(&groups.table.len()) && evaluator.rows() > 0;
        if let Some(fused_loop) = self.fused_loop.as_mut().filter(|_| fits_cpu_cache)
            && fused_loop.should_try()
        {
            let inputs = evaluator.columns(fused_loop.inputs());
            let rows = evaluator.rows();
            let done =
                fused_loop.update(program, (&inputs, rows), (&mut groups.table, &[]), metrics);
            groups.input_rows += done;
            evaluator.keep((done as u32..rows as u32).collect());
        }
        self.remaining_passes.run(program, evaluator, metrics);
        match evaluator.rows() {
            0 => Ok(()),
            _ if groups.uses_table() => self.insert(groups, program, evaluator, metrics),
            _ => {
                let columns =
                    evaluator.columns(&[self.keys.clone(), groups.accumulators.args()].concat());
                groups.add(Batch { columns, rows: evaluator.rows() })
            }
        }
    }

    /// Looks up the rows' keys, creating any new groups, and then updates the groups.
    fn insert(
        &mut self,
        groups: &mut Groups,
        program: &Program,
        evaluator: &mut Evaluator,
        metrics: &mut PassMetrics,
    ) -> Result<()> {
        let keys = evaluator.columns(&self.keys);
        if evaluator.rows() == 0 {
            return Ok(());
        }
        let ids = groups.table.insert(&keys, evaluator.rows());
        groups.input_rows += ids.len();
        let mut done = 0;
        if let Some(update_loop) = &mut self.update_loop
            && update_loop.should_try()
        {
            let inputs = evaluator.columns(update_loop.inputs());
            let rows = evaluator.rows();
            done = update_loop.update(
                program,
                (&inputs, rows),
                (&mut groups.table, &ids[..rows]),
                metrics,
            );
            evaluator.keep((done as u32..rows as u32).collect());
        }
        if evaluator.rows() == 0 {
            return Ok(());
        }
        let args = evaluator.columns(&groups.accumulators.args());
        let targets = match evaluator.rows() {
            rows if self.keys.is_empty() => Targets::SingleGroup(rows),
            rows => Targets::Groups(&ids[done..done + rows]),
        };
        groups.update(targets, &args)
    }
}

impl Transform for Aggregate {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let (program, context) = (&self.segment.program, self.groups.context.clone());
        let mut evaluator = self.sizer.start_evaluator(program, &batch);
        self.segment.with_metrics(&context, &mut evaluator, |evaluator, metrics| {
            self.loops.add(&mut self.groups, program, evaluator, metrics)
        })?;
        self.sizer
            .finish_evaluator(evaluator, |evaluator| self.segment.failure(&batch, evaluator))?;
        if self.sizer.has_pending() {
            self.unfinished = Some(batch);
        } else if let Some(failure) = self.sizer.take_failure() {
            return Err(failure.into());
        }
        self.groups.reserve_for_next_batch()
    }

    fn finish(&mut self) -> Result<()> {
        self.groups.finish()
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        if let Some(groups) = self.surrogate_keys.next(|| self.groups.next())? {
            return Ok(Some(groups));
        }
        let Some(batch) = self.unfinished.take() else { return Ok(None) };
        self.push(batch)?;
        // An empty batch makes the pipeline pull again, rather than push new input.
        Ok(Some(Batch { columns: Vec::new(), rows: 0 }))
    }

    fn wanted_rows(&self) -> usize {
        self.sizer.max_rows()
    }

    fn loops(&self) -> Vec<String> {
        let (program, Loops { leading_filters, fused_loop, remaining_passes, update_loop, .. }) =
            (&self.segment.program, &self.loops);
        let ir = |code: &CompiledLoop| code.ir(program);
        leading_filters
            .loops(program)
            .chain(fused_loop.iter().map(ir))
            .chain(remaining_passes.loops(program))
            .chain(update_loop.iter().map(ir))
            .collect()
    }
}

impl Spill for Aggregate {
    fn spillable_bytes(&self) -> usize {
        self.groups.spillable_bytes()
    }

    fn spill(&mut self) -> Result<()> {
        self.groups.spill()
    }
}
