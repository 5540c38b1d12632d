//! Groups by the number of a join's build row, as a surrogate for wide grouping keys that are
//! computed from that row alone.
//!
//! Each build row's keys are then hashed once, however many probe rows it matches. Build rows with
//! equal keys share a surrogate: the number of the first such row seen. The real keys are computed
//! again for the groups that are output.
//!
//! This deduplication can stop, after which equal keys may form several groups. So only a partial
//! aggregate can use surrogate keys.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{Array, ArrayRef};
use bellows_expr::{Evaluator, KeyIndex, Lookup, NodeId, Program};
use bellows_hash::{KeyLayout, KeyTable};
use bellows_memory::Reservation;
use bellows_memory::meter::{self, Allowance};
use bellows_plan::{DataType, PhysicalType, PlanError};
use bellows_vector::{Batch, EVALUATION_BYTES, array_bytes, gather_nullable, primitive, values};

use crate::batch_sizer::BatchSizer;
use crate::context::Context;

/// Keys of up to this many bytes are as fast to compare as to replace with a surrogate.
const NARROW_BYTES: usize = 16;
/// Deduplication stops once there are this many distinct keys, if they are also more than
/// [`DISTINCT_RATIO_TO_STOP`] of the build rows seen.
const DISTINCT_KEYS_TO_STOP: usize = 16_000;
const DISTINCT_RATIO_TO_STOP: f64 = 0.98;

/// The most build rows whose keys are computed in one step.
const MAX_PRECOMPUTED_ROWS: usize = 1 << 18;

/// Maps between the keys that an aggregate groups by and the keys that it outputs.
pub struct SurrogateKeys {
    sets: Vec<KeySet>,
    sizer: BatchSizer,
    /// Groups whose real keys have not been computed yet.
    remainder: Option<Batch>,
}

/// The keys that one surrogate replaces.
struct KeySet {
    /// The surrogate's column among the grouping keys.
    column: usize,
    /// The output positions of the keys.
    positions: Vec<usize>,
    exprs: Arc<KeyExprs>,
    build_rows: usize,
    /// The number of groups for which the keys have been computed.
    computed_rows: usize,
    /// The keys of every build row, once that is less work than computing them for each group.
    all_keys: Option<Vec<ArrayRef>>,
    reservation: Reservation,
}

impl KeySet {
    fn keys(&self, surrogates: ArrayRef) -> Vec<ArrayRef> {
        match &self.all_keys {
            // A null surrogate stands for no build row, whose keys need not be null.
            Some(keys) if surrogates.null_count() == 0 => {
                keys.iter().map(|key| gather_nullable(key, values(&surrogates), None)).collect()
            }
            _ => self.exprs.evaluate(surrogates),
        }
    }

    /// Counts groups that were output. Once they outnumber the build rows, computes `all_keys` if the
    /// keys fit in memory.
    fn count_output(&mut self, groups: usize) {
        let was_fewer = self.computed_rows <= self.build_rows;
        self.computed_rows += groups;
        let KeyExprs { program, nodes } = &*self.exprs;
        let are_columns = nodes.iter().all(|&node| program[node].lookup.is_some());
        let is_due = was_fewer && self.computed_rows > self.build_rows;
        if is_due && !are_columns && self.build_rows <= MAX_PRECOMPUTED_ROWS {
            let all_rows = || primitive((0..self.build_rows as i32).collect::<Vec<_>>(), None);
            let keys = Allowance::new(EVALUATION_BYTES).run(|| self.exprs.evaluate(all_rows()));
            self.all_keys = keys
                .ok()
                .filter(|keys| self.reservation.resize(keys.iter().map(array_bytes).sum()));
        }
    }
}

/// Key expressions whose only input is a column of build row numbers.
struct KeyExprs {
    program: Program,
    nodes: Vec<NodeId>,
}

impl KeyExprs {
    fn evaluate(&self, rows: ArrayRef) -> Vec<ArrayRef> {
        let batch = Batch { rows: rows.len(), columns: vec![rows] };
        Evaluator::new(&self.program, &batch).columns(&self.nodes)
    }
}

impl SurrogateKeys {
    /// Replaces no keys.
    pub fn none(context: &Context) -> Self {
        Self { sets: Vec::new(), sizer: BatchSizer::new(context), remainder: None }
    }

    /// Replaces each wide set of `keys` that come from one build row with one surrogate. The
    /// surrogates are placed after the remaining keys.
    pub fn new(
        context: &Context,
        program: &mut Program,
        keys: &mut Vec<NodeId>,
    ) -> Result<Self, PlanError> {
        let mut by_row: BTreeMap<NodeId, (Vec<usize>, KeyOrigin)> = BTreeMap::new();
        for (position, &key) in keys.iter().enumerate() {
            if let Some((row, origin)) = KeyOrigin::find(program, key) {
                let (positions, merged) = by_row.entry(row).or_insert((Vec::new(), origin));
                positions.push(position);
                merged.has_long_strings |= origin.has_long_strings;
            }
        }
        by_row.retain(|_, (positions, origin)| {
            let widths = positions
                .iter()
                .map(|&position| program.data_type(keys[position]).physical().width());
            let bytes: usize = widths.sum();
            // A single string has the width of its 16-byte view, so it is wide only if it is long.
            bytes > NARROW_BYTES || (bytes == NARROW_BYTES && origin.has_long_strings)
        });
        let original_keys = std::mem::take(keys);
        let is_unreplaced =
            |position: &usize| by_row.values().all(|(positions, _)| !positions.contains(position));
        keys.extend(
            (0..original_keys.len()).filter(is_unreplaced).map(|position| original_keys[position]),
        );
        let mut sets = Vec::new();
        for (row, (positions, origin)) in by_row {
            let roots: Vec<NodeId> =
                positions.iter().map(|&position| original_keys[position]).collect();
            let (key_program, nodes) = program.extract_subprogram(row, &roots);
            let set = Arc::new(KeyExprs { program: key_program, nodes });
            let index = SurrogateIndex::new(context, set.clone(), origin.rows);
            sets.push(KeySet {
                column: keys.len(),
                positions,
                exprs: set,
                build_rows: origin.rows,
                computed_rows: 0,
                all_keys: None,
                reservation: context.reservation("an aggregate"),
            });
            keys.push(program.lookup(Lookup::Probe(Arc::new(index)), &[row], &DataType::Int)?);
        }
        Ok(Self { sets, ..Self::none(context) })
    }

    /// Returns the next batch from `groups`, with the real keys in place of their surrogates.
    pub fn next(
        &mut self,
        groups: impl FnOnce() -> crate::Result<Option<Batch>>,
    ) -> crate::Result<Option<Batch>> {
        let batch = self.remainder.take().map_or_else(groups, |remainder| Ok(Some(remainder)))?;
        let (Some(batch), Some(&KeySet { column: first, .. })) = (&batch, self.sets.first()) else {
            return Ok(batch);
        };
        let decoded = self.sizer.run_within_allowance(batch.rows, |rows| {
            let mut batch = batch.slice(0, rows);
            let surrogates = batch.columns.drain(first..first + self.sets.len());
            let decoded = surrogates
                .zip(&self.sets)
                .flat_map(|(rows, set)| set.positions.iter().copied().zip(set.keys(rows)));
            for (position, column) in decoded.collect::<BTreeMap<_, _>>() {
                batch.columns.insert(position, column);
            }
            batch
        })?;
        self.sets.iter_mut().for_each(|set| set.count_output(decoded.rows));
        self.remainder = Some(batch.slice(decoded.rows, batch.rows - decoded.rows))
            .filter(|remainder| remainder.rows > 0);
        Ok(Some(decoded))
    }
}

/// Describes the build side that a key is computed from.
#[derive(Clone, Copy)]
struct KeyOrigin {
    rows: usize,
    /// Whether the key reads strings that are too long to be inlined in their views.
    has_long_strings: bool,
}

impl KeyOrigin {
    /// Returns the node of the build row's number and a description of its build side, if `key`
    /// depends on that row alone and cannot throw.
    fn find(program: &Program, key: NodeId) -> Option<(NodeId, Self)> {
        let (mut found, mut pending) = (None::<(NodeId, Self)>, vec![key]);
        let mut seen = std::collections::BTreeSet::new();
        while let Some(node) = pending.pop() {
            let current = &program[node];
            match &current.lookup {
                _ if !seen.insert(node) || program.as_literal(node).is_some() => {}
                Some(Lookup::Fetch(column)) => {
                    let origin = Self { rows: column.len(), has_long_strings: false };
                    let (row, origin) = found.get_or_insert((current.expr.args()[0], origin));
                    (*row == current.expr.args()[0]).then_some(())?;
                    // A string column's first buffer holds the views. Any others hold long strings.
                    origin.has_long_strings |= program.data_type(node).physical()
                        == PhysicalType::Bytes
                        && column.to_data().buffers().len() > 1;
                }
                None if !current.expr.args().is_empty()
                    && program.is_infallible_native_call(node) =>
                {
                    pending.extend(current.expr.args());
                }
                _ => return None,
            }
        }
        found
    }
}

/// Maps a build row's number to its surrogate: the number of the first row seen with equal keys.
struct SurrogateIndex {
    keys: Arc<KeyExprs>,
    /// The number of rows in the build side.
    rows: usize,
    context: Context,
    state: Mutex<IndexState>,
}

struct IndexState {
    /// For each build row, its surrogate plus one, or zero if it has none yet. Empty before the
    /// first batch.
    surrogates: Vec<u32>,
    /// The distinct keys so far, and the first build row with each. `None` once deduplication has
    /// stopped, because it was not worth it or did not fit in memory.
    distinct_keys: Option<(KeyTable, Vec<u32>)>,
    /// The number of distinct build rows seen.
    rows_seen: usize,
    reservation: Reservation,
}

impl SurrogateIndex {
    fn new(context: &Context, keys: Arc<KeyExprs>, rows: usize) -> Self {
        let layouts: Vec<PhysicalType> =
            keys.nodes.iter().map(|&node| keys.program.data_type(node).physical()).collect();
        let state = IndexState {
            surrogates: Vec::new(),
            distinct_keys: Some((
                KeyTable::new(KeyLayout::new(&layouts, true), Vec::new()),
                Vec::new(),
            )),
            rows_seen: 0,
            reservation: context.reservation("an aggregate"),
        };
        Self { keys, rows, context: context.clone(), state: Mutex::new(state) }
    }

    /// Assigns a surrogate to each of these build rows that has none. `count` is the number of rows
    /// in the batch.
    fn assign_surrogates(
        &self,
        state: &mut IndexState,
        rows: impl Iterator<Item = i32>,
        count: usize,
    ) {
        let IndexState { surrogates, distinct_keys, rows_seen, reservation } = state;
        let Some((table, first_rows)) = distinct_keys else { return };
        // `surrogates` and `first_rows` have four-byte entries, and `first_rows` grows by doubling.
        let bytes = 4 * (self.rows + 2 * first_rows.len()) + table.peak_bytes_after_adding(count);
        let is_mostly_distinct = table.len() >= DISTINCT_KEYS_TO_STOP
            && table.len() as f64 > DISTINCT_RATIO_TO_STOP * *rows_seen as f64;
        if is_mostly_distinct
            || !(reservation.resize(bytes) || bytes <= self.context.budget.working_bytes())
        {
            reservation.shrink(4 * surrogates.len());
            *distinct_keys = None;
            return;
        }
        if surrogates.is_empty() {
            *surrogates = vec![0; self.rows];
        }
        let mut new_rows = Vec::new();
        for row in rows {
            if surrogates[row as usize] == 0 {
                // Make the row its own surrogate for now, so that it is listed only once.
                surrogates[row as usize] = row as u32 + 1;
                new_rows.push(row);
            }
        }
        if !new_rows.is_empty() {
            *rows_seen += new_rows.len();
            let keys = Allowance::new(EVALUATION_BYTES)
                .run(|| self.keys.evaluate(primitive(new_rows.clone(), None)));
            let fits =
                |keys: &Vec<_>| keys.iter().map(array_bytes).sum::<usize>() <= EVALUATION_BYTES;
            // If the keys are too large to compare, each row stays its own surrogate.
            let Some(keys) = keys.ok().filter(fits) else { return };
            let ids = table.insert(&keys, new_rows.len());
            for (row, id) in new_rows.into_iter().zip(ids) {
                // Ids are consecutive, so this id belongs to a new key.
                if id as usize == first_rows.len() {
                    first_rows.push(row as u32);
                }
                surrogates[row as usize] = first_rows[id as usize] + 1;
            }
        }
    }
}

impl KeyIndex for SurrogateIndex {
    fn find(&self, keys: &[ArrayRef], count: usize) -> ArrayRef {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let (rows, nulls) = (values::<i32>(&keys[0]), keys[0].nulls());
        meter::uninterrupted(|| match nulls.filter(|nulls| nulls.null_count() > 0) {
            None => self.assign_surrogates(&mut state, rows.iter().copied(), count),
            Some(nulls) => self.assign_surrogates(
                &mut state,
                nulls.valid_indices().map(|index| rows[index]),
                count,
            ),
        });
        let surrogate = |&row: &i32| match state.surrogates.get(row as usize) {
            Some(&stored @ 1..) => stored as i32 - 1,
            _ => row,
        };
        primitive(rows.iter().map(surrogate).collect::<Vec<_>>(), nulls.cloned())
    }

    fn dense(&self) -> Option<(i64, &[i32])> {
        None
    }
}
