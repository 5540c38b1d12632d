//! Groups by a joined row's number, in place of wide keys that are computed from that row alone.
//!
//! Each build row's keys are then hashed once, however many probe rows it matches, and rows with
//! equal keys get the number of the first. The keys are computed again for the groups that are
//! yielded. Once looking for equal rows stops, keys can repeat, so this is only for a first phase.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{Array, ArrayRef};
use bellows_expr::{Evaluator, KeyIndex, Lookup, NodeId, Program};
use bellows_hash::{KeyLayout, KeyTable};
use bellows_memory::Reservation;
use bellows_memory::meter::{self, Allowance};
use bellows_plan::{DataType, Physical, PlanError};
use bellows_vector::{Batch, EVALUATION_BYTES, array_bytes, primitive, values};

use crate::context::Context;
use crate::pace::Pace;

/// Keys of up to this many bytes are compared as fast as they are coded.
const NARROW_BYTES: usize = 16;
/// Looking for equal rows stops at this many keys, if they are this share of the rows looked at.
const POINTLESS: (usize, f64) = (16_000, 0.98);

/// An aggregate's keys, as it groups by them and as it yields them.
pub struct CodedKeys {
    /// The grouped column and the keys' places among those yielded, for each set that is coded.
    sets: Vec<(usize, Vec<usize>, Arc<Keys>)>,
    pace: Pace,
    /// Groups whose keys are still to be computed.
    rest: Option<Batch>,
}

/// Some keys, over one column of a build side's row numbers.
struct Keys {
    program: Program,
    nodes: Vec<NodeId>,
}

impl Keys {
    fn of(&self, rows: ArrayRef) -> Vec<ArrayRef> {
        let batch = Batch { rows: rows.len(), columns: vec![rows] };
        Evaluator::new(&self.program, &batch).columns(&self.nodes)
    }
}

impl CodedKeys {
    pub fn none(context: &Context) -> Self {
        Self { sets: Vec::new(), pace: Pace::new(context), rest: None }
    }

    /// Replaces each set of wide `keys` with one node, which comes after the others.
    pub fn new(
        context: &Context,
        program: &mut Program,
        keys: &mut Vec<NodeId>,
    ) -> Result<Self, PlanError> {
        let mut by_row: BTreeMap<NodeId, (Vec<usize>, Source)> = BTreeMap::new();
        for (place, &key) in keys.iter().enumerate() {
            if let Some((row, source)) = Source::of(program, key) {
                let (places, all) = by_row.entry(row).or_insert((Vec::new(), source));
                places.push(place);
                all.has_long_strings |= source.has_long_strings;
            }
        }
        by_row.retain(|_, (places, source)| {
            let widths =
                places.iter().map(|&place| program.data_type(keys[place]).physical().width());
            let bytes: usize = widths.sum();
            bytes > NARROW_BYTES || (bytes == NARROW_BYTES && source.has_long_strings)
        });
        let all = std::mem::take(keys);
        let is_plain = |place: &usize| by_row.values().all(|(places, _)| !places.contains(place));
        keys.extend((0..all.len()).filter(is_plain).map(|place| all[place]));
        let mut sets = Vec::new();
        for (row, (places, source)) in by_row {
            let roots: Vec<NodeId> = places.iter().map(|&place| all[place]).collect();
            let (own, nodes) = program.over(row, &roots);
            let set = Arc::new(Keys { program: own, nodes });
            let coder = Coder::new(context, set.clone(), source.rows);
            sets.push((keys.len(), places, set));
            keys.push(program.lookup(Lookup::Probe(Arc::new(coder)), &[row], &DataType::Int)?);
        }
        Ok(Self { sets, ..Self::none(context) })
    }

    /// The next of the batches that `groups` gives, with the keys in place of their codes.
    pub fn next(
        &mut self,
        groups: impl FnOnce() -> crate::Result<Option<Batch>>,
    ) -> crate::Result<Option<Batch>> {
        let batch = self.rest.take().map_or_else(groups, |rest| Ok(Some(rest)))?;
        let (Some(batch), Some(&(first, ..))) = (&batch, self.sets.first()) else {
            return Ok(batch);
        };
        let decoded = self.pace.fitting(batch.rows, |rows| {
            let mut batch = batch.slice(0, rows);
            let codes = batch.columns.drain(first..first + self.sets.len());
            let decoded = codes
                .zip(&self.sets)
                .flat_map(|(rows, (_, places, keys))| places.iter().copied().zip(keys.of(rows)));
            for (place, column) in decoded.collect::<BTreeMap<_, _>>() {
                batch.columns.insert(place, column);
            }
            batch
        })?;
        self.rest =
            Some(batch.slice(decoded.rows, batch.rows - decoded.rows)).filter(|rest| rest.rows > 0);
        Ok(Some(decoded))
    }
}

/// The build side that a key is computed from.
#[derive(Clone, Copy)]
struct Source {
    rows: usize,
    has_long_strings: bool,
}

impl Source {
    /// With the node of its row numbers, if the key depends on nothing else and cannot raise.
    fn of(program: &Program, key: NodeId) -> Option<(NodeId, Self)> {
        let (mut found, mut pending) = (None::<(NodeId, Self)>, vec![key]);
        let mut seen = std::collections::BTreeSet::new();
        while let Some(node) = pending.pop() {
            let own = &program[node];
            match &own.lookup {
                _ if !seen.insert(node) || program.as_literal(node).is_some() => {}
                Some(Lookup::Fetch(column)) => {
                    let source = Self { rows: column.len(), has_long_strings: false };
                    let (row, source) = found.get_or_insert((own.expr.args()[0], source));
                    (*row == own.expr.args()[0]).then_some(())?;
                    source.has_long_strings |= program.data_type(node).physical()
                        == Physical::Bytes
                        && column.to_data().buffers().len() > 1;
                }
                None if !own.expr.args().is_empty() && program.is_plain_call(node) => {
                    pending.extend(own.expr.args());
                }
                _ => return None,
            }
        }
        found
    }
}

/// From a row's number to that of the first row seen with equal keys.
struct Coder {
    keys: Arc<Keys>,
    rows: usize,
    context: Context,
    state: Mutex<State>,
}

struct State {
    /// For each build row, zero or its code plus one. Empty before the first batch.
    codes: Vec<u32>,
    /// The keys so far and the first row with each, for as long as that pays and fits.
    known: Option<(KeyTable, Vec<u32>)>,
    looked_at: usize,
    reservation: Reservation,
}

impl Coder {
    fn new(context: &Context, keys: Arc<Keys>, rows: usize) -> Self {
        let layouts: Vec<Physical> =
            keys.nodes.iter().map(|&node| keys.program.data_type(node).physical()).collect();
        let state = State {
            codes: Vec::new(),
            known: Some((KeyTable::new(KeyLayout::new(&layouts, true), Vec::new()), Vec::new())),
            looked_at: 0,
            reservation: context.reservation("an aggregate"),
        };
        Self { keys, rows, context: context.clone(), state: Mutex::new(state) }
    }

    /// Gives a code to each of these rows that has none.
    fn learn(&self, state: &mut State, rows: impl Iterator<Item = i32>, count: usize) {
        let State { codes, known, looked_at, reservation } = state;
        let Some((table, firsts)) = known else { return };
        let bytes = 4 * (self.rows + 2 * firsts.len()) + table.bytes_with(count);
        let is_pointless =
            table.len() >= POINTLESS.0 && table.len() as f64 > POINTLESS.1 * *looked_at as f64;
        if is_pointless
            || !(reservation.resize(bytes) || bytes <= self.context.budget.working_bytes())
        {
            reservation.shrink(4 * codes.len());
            *known = None;
            return;
        }
        if codes.is_empty() {
            *codes = vec![0; self.rows];
        }
        let mut new = Vec::new();
        for row in rows {
            if codes[row as usize] == 0 {
                codes[row as usize] = row as u32 + 1;
                new.push(row);
            }
        }
        if !new.is_empty() {
            *looked_at += new.len();
            let keys =
                Allowance::new(EVALUATION_BYTES).run(|| self.keys.of(primitive(new.clone(), None)));
            let fits =
                |keys: &Vec<_>| keys.iter().map(array_bytes).sum::<usize>() <= EVALUATION_BYTES;
            // Rows whose keys are too large to compare stay their own codes.
            let Some(keys) = keys.ok().filter(fits) else { return };
            let ids = table.insert(&keys, new.len());
            for (row, id) in new.into_iter().zip(ids) {
                if id as usize == firsts.len() {
                    firsts.push(row as u32);
                }
                codes[row as usize] = firsts[id as usize] + 1;
            }
        }
    }
}

impl KeyIndex for Coder {
    fn find(&self, keys: &[ArrayRef], count: usize) -> ArrayRef {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let (rows, nulls) = (values::<i32>(&keys[0]), keys[0].nulls());
        meter::uninterrupted(|| match nulls.filter(|nulls| nulls.null_count() > 0) {
            None => self.learn(&mut state, rows.iter().copied(), count),
            Some(nulls) => self.learn(&mut state, nulls.valid_indices().map(|at| rows[at]), count),
        });
        let code = |&row: &i32| match state.codes.get(row as usize) {
            Some(&known @ 1..) => known as i32 - 1,
            _ => row,
        };
        primitive(rows.iter().map(code).collect::<Vec<_>>(), nulls.cloned())
    }

    fn dense(&self) -> Option<(i64, &[i32])> {
        None
    }
}
