//! The hash aggregate, which ends a fused segment.
//!
//! While the groups are few and known, one loop filters a row, finds its group and updates it.
//! Otherwise the keys are looked up a batch at a time, which hides cache misses and adds new
//! groups, and a second loop does the updates.

mod functions;
mod summaries;
mod totals;

use std::sync::Arc;

use arrow_buffer::Buffer;
use bellows_batch::{BATCH_ROWS, Batch};
use bellows_expr::{Evaluator, NodeId, Program};
use bellows_groups::{KeyLayout, KeyTable, Targets};
use bellows_jit::{Grouping, Sink};
use bellows_memory::Reservation;
use bellows_plan::{Aggregate as Spec, Physical};

pub use functions::Binder;
pub use totals::Totals;

use crate::context::Context;
use crate::passes::{Compiled, Passes, Planner, Tally};
use crate::pipeline::Transform;
use crate::segment::Segment;
use crate::{Error, Result};

/// A table with more groups is not in the cache.
const CACHED_GROUPS: usize = 1 << 13;
/// Larger updates are the evaluator's, over values from several loops.
const MAX_LOOP_CALLS: usize = 400;
/// A first phase stops grouping once it has this many groups, and they are this share of its rows.
const POINTLESS: [(usize, f64); 2] = [(200_000, 0.98), (2_000_000, 0.8)];

pub struct Aggregate {
    segment: Segment,
    groups: Groups,
}

struct Groups {
    context: Context,
    keys: Vec<NodeId>,
    may_repeat_keys: bool,
    table: KeyTable,
    totals: Totals,
    reservation: Reservation,
    /// The filters that come before either way of updating.
    head: Passes,
    fused: Option<Compiled>,
    /// The other way: the remaining filters and the keys, and then the updates.
    tail: Passes,
    given: Option<Compiled>,
    /// Rows that the table has taken since it was last emptied.
    taken: usize,
    /// Whether each row is passed on as a group of its own.
    is_bypassed: bool,
    bypassed: Option<Batch>,
    emptied: Option<Emptied>,
}

/// A table's contents on their way out.
struct Emptied {
    rows: Vec<u64>,
    strings: Arc<[Buffer]>,
    groups: std::ops::Range<usize>,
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
        let keys: Vec<NodeId> = spec.keys.iter().map(|&key| nodes[key]).collect();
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
        let groups = Groups {
            reservation: Reservation::new("an aggregate", context.budget.clone()),
            may_repeat_keys: spec.may_repeat_keys && !keys.is_empty(),
            context,
            keys,
            table,
            totals,
            head,
            fused,
            tail,
            given,
            taken: 0,
            is_bypassed: false,
            bypassed: None,
            emptied: None,
        };
        Ok(Self { segment, groups })
    }
}

impl Groups {
    fn add(
        &mut self,
        program: &Program,
        evaluator: &mut Evaluator,
        tally: &mut Tally,
    ) -> Result<()> {
        self.head.run(program, evaluator, tally);
        let is_cached = (1..=CACHED_GROUPS).contains(&self.table.len()) && evaluator.rows() > 0;
        if let Some(fused) = self.fused.as_mut().filter(|_| is_cached)
            && fused.is_due()
        {
            let inputs = evaluator.columns(fused.inputs());
            let rows = evaluator.rows();
            let done = fused.update(program, (&inputs, rows), (&mut self.table, &[]), tally);
            self.taken += done;
            evaluator.keep((done as u32..rows as u32).collect());
        }
        self.tail.run(program, evaluator, tally);
        match evaluator.rows() {
            0 => Ok(()),
            _ if self.is_bypassed => self.bypass(evaluator),
            _ => self.insert(program, evaluator, tally),
        }
    }

    fn insert(
        &mut self,
        program: &Program,
        evaluator: &mut Evaluator,
        tally: &mut Tally,
    ) -> Result<()> {
        let keys = evaluator.columns(&self.keys);
        let ids = self.table.insert(&keys, evaluator.rows());
        self.taken += ids.len();
        let mut done = 0;
        if let Some(given) = &mut self.given
            && given.is_due()
        {
            let inputs = evaluator.columns(given.inputs());
            let rows = evaluator.rows();
            done = given.update(program, (&inputs, rows), (&mut self.table, &ids[..rows]), tally);
            evaluator.keep((done as u32..rows as u32).collect());
        }
        if evaluator.rows() == 0 {
            return Ok(());
        }
        let args = evaluator.columns(&self.totals.args());
        let targets = match evaluator.rows() {
            rows if self.keys.is_empty() => Targets::One(rows),
            rows => Targets::Groups(&ids[done..done + rows]),
        };
        let groups = self.table.len();
        self.totals.update(
            self.context.operator,
            (self.table.slots_and_rows().1, groups),
            targets,
            &args,
        )
    }

    fn bypass(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        let mut columns = evaluator.columns(&[self.keys.clone(), self.totals.args()].concat());
        let (args, rows) = (columns.split_off(self.keys.len()), evaluator.rows());
        if rows > 0 {
            let fresh = [vec![0; self.table.layout().words], self.totals.initial()].concat();
            let (mut states, ids) = (fresh.repeat(rows), (0..rows as u32).collect::<Vec<_>>());
            self.totals.update(
                self.context.operator,
                (&mut states, rows),
                Targets::Groups(&ids),
                &args,
            )?;
            columns.extend(self.totals.buffers(&states, 0..rows));
            self.totals.clear();
            self.bypassed = Some(Batch { columns, rows });
        }
        Ok(())
    }

    /// Reserves room for the next batch. A first phase that is refused passes its groups on instead.
    fn make_room(&mut self) -> Result<()> {
        let groups = self.table.len();
        if groups > i32::MAX as usize {
            return Err(Error::TooManyRows("an aggregate"));
        }
        let is_pointless = |&(least, share): &(usize, f64)| {
            groups >= least && groups as f64 > share * self.taken as f64
        };
        let bytes = self.table.bytes_with(BATCH_ROWS) + self.totals.held_bytes(groups + BATCH_ROWS);
        if self.may_repeat_keys && POINTLESS.iter().any(is_pointless) {
            self.is_bypassed = true;
            self.empty();
        } else if (!self.keys.is_empty() || self.totals.held_bytes(0) > 0)
            && let Err(refusal) = self.context.reserve(&mut self.reservation, bytes)
        {
            self.may_repeat_keys.then(|| self.empty()).ok_or(refusal)?;
        }
        Ok(())
    }

    fn empty(&mut self) {
        let groups = 0..self.table.len();
        let (rows, strings) = self.table.take();
        self.emptied = Some(Emptied { rows, strings, groups });
        self.taken = 0;
    }
}

impl Transform for Aggregate {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let (program, context) = (&self.segment.program, self.groups.context.clone());
        let mut evaluator = Evaluator::new(program, &batch);
        self.segment.tallied(&context, batch.rows, |tally| {
            self.groups.add(program, &mut evaluator, tally)
        })?;
        match self.segment.failure(&batch, evaluator) {
            Some(failure) => Err(failure.into()),
            None => self.groups.make_room(),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.groups.empty();
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Groups { table, totals, emptied, bypassed, context, reservation, .. } =
            &mut self.groups;
        let Some(Emptied { rows, strings, groups }) = emptied else { return Ok(bypassed.take()) };
        let next = groups.start..groups.end.min(groups.start + BATCH_ROWS);
        if next.is_empty() {
            *emptied = None;
            totals.clear();
            context.reserve(reservation, 0)?;
            return Ok(bypassed.take());
        }
        groups.start = next.end;
        let rows = &rows[next.start * table.stride()..next.end * table.stride()];
        let columns = [table.keys(rows, strings), totals.buffers(rows, next.clone())].concat();
        Ok(Some(Batch { columns, rows: next.len() }))
    }

    fn loops(&self) -> Vec<String> {
        let (program, Groups { head, fused, tail, given, .. }) =
            (&self.segment.program, &self.groups);
        let ir = |code: &Compiled| code.ir(program);
        head.loops(program)
            .chain(fused.iter().map(ir))
            .chain(tail.loops(program))
            .chain(given.iter().map(ir))
            .collect()
    }
}
