//! An aggregate's groups, and what becomes of them when they outgrow their memory.
//!
//! A first phase passes them on. Any other writes their states to disk, divided by key, and from
//! then on its rows too. Each part is then taken up where it was left, so every group has its rows
//! added in order to one state, and no result depends on whether there was a spill.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::Buffer;
use bellows_aggregate::Targets;
use bellows_hash::KeyTable;
use bellows_memory::Reservation;
use bellows_plan::DataType;
use bellows_vector::{BATCH_BYTES, BATCH_ROWS, Batch, build};

use super::Totals;
use crate::Result;
use crate::context::Context;
use crate::pipeline::Source;
use crate::spill::{Run, RunReader, Scatter};

/// A first phase stops grouping once it has this many groups, and they are this share of its rows.
const POINTLESS: [(usize, f64); 2] = [(200_000, 0.98), (2_000_000, 0.8)];
/// Groups are numbered in 31 bits.
const MAX_GROUPS: usize = 1 << 30;

pub struct Groups {
    pub context: Context,
    pub table: KeyTable,
    pub totals: Totals,
    /// Rows that the table has taken since it was last emptied.
    pub taken: usize,
    key_types: Vec<DataType>,
    arg_types: Vec<DataType>,
    may_repeat_keys: bool,
    reservation: Reservation,
    route: Route,
    /// How many times the current rows have been divided.
    depth: usize,
    parts: Vec<Part>,
    output: Option<Output>,
    /// Groups that were due, or could be passed on, when another operator needed their memory.
    spilled: Vec<RunReader>,
}

/// Where rows go.
enum Route {
    Table,
    /// Each is passed on as a group of its own.
    Bypass,
    Disk {
        states: Box<Scatter>,
        rows: Box<Scatter>,
    },
}

/// Keys with their saved states, and the keys and arguments of the rows that came after those.
struct Part {
    states: Run,
    rows: Run,
    depth: usize,
}

enum Output {
    Bypassed(Batch),
    Emptied(Emptied),
}

/// A table's contents on their way out.
struct Emptied {
    rows: Vec<u64>,
    strings: Arc<[Buffer]>,
    groups: Range<usize>,
    groups_a_batch: usize,
}

impl Emptied {
    /// The next groups' numbers, their rows, and their keys.
    fn next(&mut self, table: &KeyTable) -> Option<(Range<usize>, &[u64], Vec<ArrayRef>)> {
        let next = self.groups.start..self.groups.end.min(self.groups.start + self.groups_a_batch);
        self.groups.start = next.end;
        let rows = &self.rows[next.start * table.stride()..next.end * table.stride()];
        (!next.is_empty()).then(|| (next, rows, table.keys(rows, &self.strings)))
    }

    fn next_batch(&mut self, table: &KeyTable, totals: &mut Totals) -> Option<Batch> {
        let (groups, rows, mut columns) = self.next(table)?;
        columns.extend(totals.buffers(rows, groups.clone()));
        Some(Batch { columns, rows: groups.len() })
    }
}

impl Groups {
    pub fn new(
        context: Context,
        table: KeyTable,
        totals: Totals,
        (key_types, arg_types): (Vec<DataType>, Vec<DataType>),
        may_repeat_keys: bool,
    ) -> Self {
        Self {
            reservation: context.reservation("an aggregate"),
            may_repeat_keys: may_repeat_keys && !key_types.is_empty(),
            context,
            table,
            totals,
            taken: 0,
            key_types,
            arg_types,
            route: Route::Table,
            depth: 0,
            parts: Vec::new(),
            output: None,
            spilled: Vec::new(),
        }
    }

    /// Whether the caller may add rows to the table itself.
    pub fn are_in_table(&self) -> bool {
        matches!(self.route, Route::Table)
    }

    pub fn update(&mut self, targets: Targets, args: &[ArrayRef]) -> Result<()> {
        let groups = self.table.len();
        self.totals.update(
            self.context.operator,
            (self.table.slots_and_rows().1, groups),
            targets,
            args,
        )
    }

    /// Takes keys followed by arguments.
    pub fn add(&mut self, mut batch: Batch) -> Result<()> {
        let (keys, rows) = (self.key_types.len(), batch.rows);
        match &mut self.route {
            _ if rows == 0 => Ok(()),
            Route::Disk { rows, .. } => rows.push(batch),
            Route::Table => {
                let ids = self.table.insert(&batch.columns[..keys], rows);
                self.update(Targets::Groups(&ids), &batch.columns[keys..])
            }
            Route::Bypass => {
                let fresh = [vec![0; self.table.layout().words], self.totals.initial()].concat();
                let (mut states, ids) = (fresh.repeat(rows), (0..rows as u32).collect::<Vec<_>>());
                let (operator, args) = (self.context.operator, batch.columns.split_off(keys));
                self.totals.update(operator, (&mut states, rows), Targets::Groups(&ids), &args)?;
                batch.columns.extend(self.totals.buffers(&states, 0..rows));
                self.totals.clear();
                self.output = Some(Output::Bypassed(batch));
                Ok(())
            }
        }
    }

    /// Takes keys followed by a saved state.
    fn restore(&mut self, batch: Batch) -> Result<()> {
        if let Route::Disk { states, .. } = &mut self.route {
            return states.push(batch);
        }
        let (saved, keys) = batch.columns.split_last().expect("there is a column of states");
        let (start, stride) = (self.table.layout().words, self.table.stride());
        for (row, id) in self.table.insert(keys, batch.rows).into_iter().enumerate() {
            let words = &mut self.table.slots_and_rows().1[id as usize * stride..][start..stride];
            self.totals.restore(id as usize, words, saved.as_binary_view().value(row));
        }
        Ok(())
    }

    fn used_bytes(&self) -> usize {
        self.table.used_bytes() + self.totals.held_bytes(self.table.len())
    }

    /// One group cannot be divided, and a few small ones would free nothing.
    fn are_worth_spilling(&self) -> bool {
        self.table.len() > 1 && self.used_bytes() > self.context.budget.working_bytes() / 2
    }

    /// Reserves room for the next batch.
    pub fn make_room(&mut self) -> Result<()> {
        let groups = self.table.len();
        let is_pointless = |&(least, share): &(usize, f64)| {
            groups >= least && groups as f64 > share * self.taken as f64
        };
        let more = if self.key_types.is_empty() { 0 } else { BATCH_ROWS };
        let bytes = self.table.bytes_with(more) + self.totals.held_bytes(groups + more);
        if !self.are_in_table() || (self.key_types.is_empty() && self.totals.held_bytes(0) == 0) {
            Ok(())
        } else if self.may_repeat_keys && POINTLESS.iter().any(is_pointless) {
            self.route = Route::Bypass;
            self.finish()
        } else if !self.are_worth_spilling() {
            self.context.require(&mut self.reservation, bytes)
        } else if self.context.reserve(&mut self.reservation, bytes) && groups < MAX_GROUPS {
            Ok(())
        } else if self.may_repeat_keys {
            self.finish()
        } else {
            self.divert()
        }
    }

    fn empty(&mut self) -> Emptied {
        let (groups, bytes) = (self.table.len(), self.used_bytes());
        let (rows, strings) = self.table.take();
        self.reservation.shrink(bytes);
        self.taken = 0;
        let groups_a_batch =
            (BATCH_BYTES / bytes.div_ceil(groups.max(1)).max(1)).clamp(1, BATCH_ROWS);
        Emptied { rows, strings, groups: 0..groups, groups_a_batch }
    }

    fn release(&mut self) {
        self.totals.clear();
        self.reservation.shrink(0);
    }

    fn divert(&mut self) -> Result<()> {
        let keys: Vec<usize> = (0..self.key_types.len()).collect();
        let scatter = |rest: &[DataType]| {
            Scatter::new(&self.context, &[&self.key_types, rest].concat(), &keys, self.depth)
                .map(Box::new)
        };
        let (mut states, rows) = (scatter(&[DataType::Binary])?, scatter(&self.arg_types)?);
        let (mut emptied, start, stride) =
            (self.empty(), self.table.layout().words, self.table.stride());
        while let Some((groups, rows, mut columns)) = emptied.next(&self.table) {
            columns.push(build(groups.len(), None, |row, out| {
                self.totals.save(groups.start + row, &rows[row * stride..][start..stride], out)
            }));
            states.push(Batch { columns, rows: groups.len() })?;
        }
        self.route = Route::Disk { states, rows };
        self.release();
        Ok(())
    }

    /// Makes the groups so far due.
    pub fn finish(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.route, Route::Table) {
            Route::Disk { states, rows } => {
                let parts = states.finish()?.into_iter().zip(rows.finish()?);
                self.parts.extend(parts.map(|(states, rows)| Part {
                    states,
                    rows,
                    depth: self.depth + 1,
                }));
            }
            other => {
                self.route = other;
                self.output = Some(Output::Emptied(self.empty()));
            }
        }
        Ok(())
    }

    fn resume(&mut self, part: Part) -> Result<()> {
        self.depth = part.depth;
        let (mut states, mut rows) = (part.states.reader(), part.rows.reader());
        while let Some(batch) = states.next()? {
            self.restore(batch)?;
            self.make_room()?;
        }
        while let Some(batch) = rows.next()? {
            self.add(batch)?;
            self.make_room()?;
        }
        self.finish()
    }

    /// Keys followed by buffers.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        while let Some(reader) = self.spilled.first_mut() {
            match reader.next()? {
                None => drop(self.spilled.remove(0)),
                batch => return Ok(batch),
            }
        }
        loop {
            let mut output = self.output.take();
            let batch = match &mut output {
                Some(Output::Bypassed(batch)) => return Ok(Some(batch.clone())),
                Some(Output::Emptied(emptied)) => emptied.next_batch(&self.table, &mut self.totals),
                None => match self.parts.pop() {
                    Some(part) => {
                        self.resume(part)?;
                        continue;
                    }
                    None => return Ok(None),
                },
            };
            if batch.is_some() {
                self.output = output;
                return Ok(batch);
            }
            drop(output);
            self.release();
        }
    }

    pub fn spillable_bytes(&self) -> usize {
        let can_spill = match &self.output {
            Some(Output::Emptied(emptied)) => !emptied.groups.is_empty(),
            Some(_) => false,
            None => self.are_worth_spilling(),
        };
        if can_spill { self.reservation.size() } else { 0 }
    }

    pub fn spill(&mut self) -> Result<()> {
        let mut emptied = match self.output.take() {
            Some(Output::Emptied(emptied)) => emptied,
            _ if self.may_repeat_keys => self.empty(),
            _ => return self.divert(),
        };
        let types = [self.key_types.clone(), self.totals.buffer_types()].concat();
        let run = Run::of(&self.context, &types, || {
            Ok(emptied.next_batch(&self.table, &mut self.totals))
        })?;
        self.spilled.push(run.reader());
        self.release();
        Ok(())
    }
}
