//! The accumulators of one operator, run on the evaluator's arrays, and the buffers that they yield.

use std::ops::Range;

use arrow_array::ArrayRef;
use bellows_aggregate::summaries::Summaries;
use bellows_aggregate::{Accumulator, Targets};
use bellows_expr::{Evaluator, NodeId, Program};
use bellows_plan::DataType;
use bellows_vector::Batch;

use crate::{Error, Result};

pub enum State {
    /// In the table's rows.
    Words(Accumulator),
    Outside(Box<dyn Summaries>),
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
}

impl Totals {
    pub fn new() -> Self {
        Self { parts: Vec::new(), output: Program::new(&[]), buffers: Vec::new() }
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

    pub fn buffer_types(&self) -> Vec<DataType> {
        self.buffers.iter().map(|&node| self.output.data_type(node).clone()).collect()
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
        let bytes = |part: &Part| {
            if let State::Outside(each) = &part.state { each.bytes(groups) } else { 0 }
        };
        self.parts.iter().map(bytes).sum()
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
                State::Outside(summaries) => summaries.update(groups, targets, own),
            }
        }
        Ok(())
    }

    /// Spark's buffers for some consecutive groups, whose states are `rows`.
    pub fn buffers(&mut self, rows: &[u64], groups: Range<usize>) -> Vec<ArrayRef> {
        let columns = self.parts.iter_mut().flat_map(|part| match &mut part.state {
            State::Words(accumulator) => accumulator.finish(rows, rows.len() / groups.len()),
            State::Outside(summaries) => summaries.buffers(groups.clone()),
        });
        let batch = Batch { columns: columns.collect(), rows: groups.len() };
        Evaluator::new(&self.output, &batch).columns(&self.buffers)
    }

    /// Appends a group's state, of which `words` are in its row.
    pub fn save(&self, group: usize, words: &[u64], out: &mut Vec<u8>) {
        out.extend_from_slice(bytemuck::cast_slice(words));
        for part in &self.parts {
            if let State::Outside(summaries) = &part.state {
                summaries.save(group, out);
            }
        }
    }

    /// Gives a new group a state that was saved.
    pub fn restore(&mut self, group: usize, words: &mut [u64], saved: &[u8]) {
        let (own, mut rest) = saved.split_at(8 * words.len());
        bytemuck::cast_slice_mut(words).copy_from_slice(own);
        for part in &mut self.parts {
            if let State::Outside(summaries) = &mut part.state {
                rest = summaries.restore(group, rest);
            }
        }
    }

    /// Forgets what is held outside the rows.
    pub fn clear(&mut self) {
        for part in &mut self.parts {
            if let State::Outside(summaries) = &mut part.state {
                summaries.clear();
            }
        }
    }
}
