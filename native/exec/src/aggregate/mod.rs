//! The hash aggregate, which ends a fused segment.
//!
//! While the groups are few and known, one loop filters a row, finds its group and updates it.
//! Otherwise the keys are looked up a batch at a time, which hides cache misses and adds new
//! groups, and a second loop does the updates.

mod coded;
mod functions;
mod groups;
mod summaries;
mod totals;

use bellows_aggregate::Targets;
use bellows_expr::{Evaluator, Intrinsic, NodeId, Program};
use bellows_hash::{KeyLayout, KeyTable};
use bellows_jit::{Grouping, Sink};
use bellows_plan::{Aggregate as Spec, AggregateFunction, DataType, Physical};
use bellows_vector::Batch;

pub use functions::Binder;
pub use totals::Totals;

use self::coded::CodedKeys;
use self::groups::Groups;
use crate::Result;
use crate::context::Context;
use crate::pace::Pace;
use crate::passes::{Compiled, Passes, Planner, Tally};
use crate::pipeline::Transform;
use crate::segment::Segment;
use crate::spill::Spill;

/// A table with more groups is not in the cache.
const CACHED_GROUPS: usize = 1 << 13;
/// Larger updates are the evaluator's, over values from several loops.
const MAX_LOOP_CALLS: usize = 400;

pub struct Aggregate {
    segment: Segment,
    pace: Pace,
    /// A batch with postponed rows, which wait for the groups that are due.
    unfinished: Option<Batch>,
    loops: Loops,
    groups: Groups,
    coded: CodedKeys,
}

struct Loops {
    keys: Vec<NodeId>,
    /// The filters that come before either way of updating.
    head: Passes,
    fused: Option<Compiled>,
    /// The other way: the remaining filters and the keys, and then the updates.
    tail: Passes,
    given: Option<Compiled>,
}

impl Aggregate {
    /// `nodes` are the operator's expressions in the segment's program.
    pub fn new(
        context: Context,
        mut segment: Segment,
        spec: &Spec,
        nodes: &[NodeId],
        jit: bool,
    ) -> Result<Self> {
        let mut keys: Vec<NodeId> = spec.keys.iter().map(|&key| nodes[key]).collect();
        let is_total =
            |function: &AggregateFunction| can_be_regrouped(function, &segment.program, nodes);
        let coded = match spec.may_repeat_keys && spec.functions.iter().all(is_total) {
            true => CodedKeys::new(&context, &mut segment.program, &mut keys)?,
            false => CodedKeys::none(&context),
        };
        let layouts: Vec<Physical> =
            keys.iter().map(|&key| segment.program.data_type(key).physical()).collect();
        let layout = KeyLayout::new(&layouts, true);
        let mut binder = Binder::new(&mut segment.program, layout.words);
        spec.functions
            .iter()
            .enumerate()
            .try_for_each(|(index, function)| binder.add(index, function, nodes))?;
        let totals = binder.finish();
        let table = KeyTable::new(layout.clone(), totals.initial());

        let values = [keys.clone(), totals.args()].concat();
        let program = &segment.program;
        let calls = program.reachable(&values).len() + totals.parts.len();
        let updates = totals.compilable().filter(|_| jit && calls <= MAX_LOOP_CALLS);
        let mut planner = Planner::new(program, jit);
        let (head, pending) = planner.split(&segment.filters(), &values);
        let mut compile = |filters: &[_], grouping| {
            let sink = Sink::Update { grouping, updates: updates.clone()?, stride: table.stride() };
            Some(planner.compile(filters, sink))
        };
        let fused = match layouts.iter().copied().all(bellows_jit::can_pack) {
            _ if keys.is_empty() => compile(&pending, Grouping::Single),
            true => compile(&pending, Grouping::Keys(keys.clone(), layout)),
            false => None,
        };
        let given = if keys.is_empty() || totals.parts.is_empty() {
            None
        } else {
            compile(&[], Grouping::Given)
        };
        // Without keys the fused loop stops only where another would too.
        planner.jit &= !(keys.is_empty() && fused.is_some());
        let tail = planner.passes(&pending, if given.is_some() { &keys } else { &values });
        let types =
            |nodes: &[NodeId]| nodes.iter().map(|&node| program.data_type(node).clone()).collect();
        let types = (types(&keys), types(&totals.args()));
        Ok(Self {
            pace: Pace::of(&context, program),
            segment,
            unfinished: None,
            loops: Loops { keys, head, fused, tail, given },
            groups: Groups::new(context, table, totals, types, spec.may_repeat_keys),
            coded,
        })
    }
}

/// Whether a group's rows may be totalled in parts. Other functions keep the rows in order, are
/// costly to merge, or are floating-point sums, whose rounding would change.
fn can_be_regrouped(function: &AggregateFunction, program: &Program, nodes: &[NodeId]) -> bool {
    let is_exact = |arg: NodeId| match program.data_type(arg) {
        _ if function.buffer_types.first() != Some(&DataType::Double) => true,
        DataType::Byte | DataType::Short | DataType::Int => true,
        _ => program[arg].intrinsic == Some(Intrinsic::UnscaledValue),
    };
    match function.name.as_str() {
        "count" | "max" | "min" | "moments" => true,
        "avg" | "sum" => function.args.first().is_some_and(|&arg| is_exact(nodes[arg])),
        _ => false,
    }
}

impl Loops {
    fn add(
        &mut self,
        groups: &mut Groups,
        program: &Program,
        evaluator: &mut Evaluator,
        tally: &mut Tally,
    ) -> Result<()> {
        self.head.run(program, evaluator, tally);
        let is_cached = (1..=CACHED_GROUPS).contains(&groups.table.len()) && evaluator.rows() > 0;
        if let Some(fused) = self.fused.as_mut().filter(|_| is_cached)
            && fused.is_due()
        {
            let inputs = evaluator.columns(fused.inputs());
            let rows = evaluator.rows();
            let done = fused.update(program, (&inputs, rows), (&mut groups.table, &[]), tally);
            groups.taken += done;
            evaluator.keep((done as u32..rows as u32).collect());
        }
        self.tail.run(program, evaluator, tally);
        match evaluator.rows() {
            0 => Ok(()),
            _ if groups.are_in_table() => self.insert(groups, program, evaluator, tally),
            _ => {
                let columns =
                    evaluator.columns(&[self.keys.clone(), groups.totals.args()].concat());
                groups.add(Batch { columns, rows: evaluator.rows() })
            }
        }
    }

    fn insert(
        &mut self,
        groups: &mut Groups,
        program: &Program,
        evaluator: &mut Evaluator,
        tally: &mut Tally,
    ) -> Result<()> {
        let keys = evaluator.columns(&self.keys);
        if evaluator.rows() == 0 {
            return Ok(());
        }
        let ids = groups.table.insert(&keys, evaluator.rows());
        groups.taken += ids.len();
        let mut done = 0;
        if let Some(given) = &mut self.given
            && given.is_due()
        {
            let inputs = evaluator.columns(given.inputs());
            let rows = evaluator.rows();
            done = given.update(program, (&inputs, rows), (&mut groups.table, &ids[..rows]), tally);
            evaluator.keep((done as u32..rows as u32).collect());
        }
        if evaluator.rows() == 0 {
            return Ok(());
        }
        let args = evaluator.columns(&groups.totals.args());
        let targets = match evaluator.rows() {
            rows if self.keys.is_empty() => Targets::One(rows),
            rows => Targets::Groups(&ids[done..done + rows]),
        };
        groups.update(targets, &args)
    }
}

impl Transform for Aggregate {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let (program, context) = (&self.segment.program, self.groups.context.clone());
        let mut evaluator = self.pace.start(program, &batch);
        self.segment.tallied(&context, &mut evaluator, |evaluator, tally| {
            self.loops.add(&mut self.groups, program, evaluator, tally)
        })?;
        self.pace.end(evaluator, |evaluator| self.segment.failure(&batch, evaluator))?;
        if self.pace.has_pending() {
            self.unfinished = Some(batch);
        } else if let Some(failure) = self.pace.take_failure() {
            return Err(failure.into());
        }
        self.groups.make_room()
    }

    fn finish(&mut self) -> Result<()> {
        self.groups.finish()
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        if let Some(groups) = self.coded.next(|| self.groups.next())? {
            return Ok(Some(groups));
        }
        let Some(batch) = self.unfinished.take() else { return Ok(None) };
        self.push(batch)?;
        Ok(Some(Batch { columns: Vec::new(), rows: 0 }))
    }

    fn wanted_rows(&self) -> usize {
        self.pace.rows()
    }

    fn loops(&self) -> Vec<String> {
        let (program, Loops { head, fused, tail, given, .. }) =
            (&self.segment.program, &self.loops);
        let ir = |code: &Compiled| code.ir(program);
        head.loops(program)
            .chain(fused.iter().map(ir))
            .chain(tail.loops(program))
            .chain(given.iter().map(ir))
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
