//! The accumulators of one operator, run on the evaluator's arrays, and the buffers that they yield.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use bellows_batch::{Batch, from_values};
use bellows_expr::{Evaluator, NodeId, Program};
use bellows_groups::{Accumulator, Held, Targets};
use bellows_plan::{DataType, Physical, Value};

use crate::{Error, Result};

pub enum State {
    /// In the table's rows.
    Words(Accumulator),
    Held {
        held: Held,
        physical: Physical,
        values: Vec<Option<Value>>,
    },
}

pub struct Part {
    pub state: State,
    pub args: Vec<NodeId>,
    /// Its columns in [`Totals::output`].
    pub columns: Vec<NodeId>,
    /// The first function that needs it.
    function: usize,
}

pub struct Totals {
    pub parts: Vec<Part>,
    /// Over the parts' columns.
    pub output: Program,
    pub buffers: Vec<NodeId>,
    string_bytes: usize,
}

impl Totals {
    pub fn new() -> Self {
        Self { parts: Vec::new(), output: Program::new(&[]), buffers: Vec::new(), string_bytes: 0 }
    }

    pub fn add(
        &mut self,
        state: State,
        function: usize,
        args: &[NodeId],
        types: &[DataType],
    ) -> Vec<NodeId> {
        let first: usize = self.parts.iter().map(|part| part.columns.len()).sum();
        let columns: Vec<NodeId> =
            (first..).zip(types).map(|(index, each)| self.output.column(index, each)).collect();
        self.parts.push(Part { state, args: args.into(), columns: columns.clone(), function });
        columns
    }

    /// The words of a group's state before any input.
    pub fn initial(&self) -> Vec<u64> {
        let words = |part: &Part| {
            if let State::Words(each) = &part.state { each.initial() } else { Vec::new() }
        };
        self.parts.iter().flat_map(words).collect()
    }

    /// The nodes whose arrays [`Self::update`] takes.
    pub fn args(&self) -> Vec<NodeId> {
        self.parts.iter().flat_map(|part| part.args.clone()).collect()
    }

    /// Each accumulator with its argument, if a compiled loop can update them all.
    pub fn compilable(&self) -> Option<Vec<(Accumulator, NodeId)>> {
        let update = |part: &Part| match &part.state {
            State::Words(each) if bellows_jit::can_update(each) => {
                Some((each.clone(), part.args[0]))
            }
            _ => None,
        };
        self.parts.iter().map(update).collect()
    }

    /// The memory held outside the table's rows for this many groups.
    pub fn held_bytes(&self, groups: usize) -> usize {
        let held =
            self.parts.iter().filter(|part| matches!(part.state, State::Held { .. })).count();
        held * 2 * groups * size_of::<Option<Value>>() + self.string_bytes
    }

    /// `rows` holds `groups` states of equal length.
    pub fn update(
        &mut self,
        operator: usize,
        (rows, groups): (&mut [u64], usize),
        targets: Targets,
        mut args: &[ArrayRef],
    ) -> Result<()> {
        for part in &mut self.parts {
            let own = args.split_off(..part.args.len()).expect("each argument has an array");
            match &mut part.state {
                State::Words(accumulator) => {
                    accumulator.update(rows, rows.len() / groups, targets, own).map_err(
                        |overflow| Error::Overflow { operator, function: part.function, overflow },
                    )?
                }
                State::Held { held, physical, values } => {
                    values.resize(groups, None);
                    self.string_bytes += held.update(values, targets, own, *physical);
                }
            }
        }
        Ok(())
    }

    /// Spark's buffers for some consecutive groups, whose states are `rows`.
    pub fn buffers(&self, rows: &[u64], groups: Range<usize>) -> Vec<ArrayRef> {
        let columns = self.parts.iter().flat_map(|part| match &part.state {
            State::Words(accumulator) => accumulator.finish(rows, rows.len() / groups.len()),
            State::Held { physical, values, .. } => {
                let held =
                    || groups.clone().map(|group| values.get(group).and_then(Option::as_ref));
                let values: Vec<Value> =
                    held().map(|value| value.cloned().unwrap_or(Value::Null)).collect();
                let is_set = BooleanArray::new(held().map(|value| value.is_some()).collect(), None);
                vec![from_values(&values, *physical), Arc::new(is_set)]
            }
        });
        let batch = Batch { columns: columns.collect(), rows: groups.len() };
        Evaluator::new(&self.output, &batch).columns(&self.buffers)
    }

    /// Forgets what is held outside the rows.
    pub fn clear(&mut self) {
        self.string_bytes = 0;
        for part in &mut self.parts {
            if let State::Held { values, .. } = &mut part.state {
                *values = Vec::new();
            }
        }
    }
}
