//! One partition on disk, taken a batch at a time. Each edge of a frame has a reader of its own.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::ArrayRef;
use bellows_plan::{DataType, SortKey};
use bellows_sort::KeyColumn;
use bellows_vector::Batch;

use super::frames::{Place, Rows, Surroundings, is_before};
use crate::Result;
use crate::pipeline::Source;
use crate::sort::key_columns;
use crate::spill::{Run, RunReader};

pub struct SpilledPartition {
    run: Run,
    reader: RunReader,
    types: Vec<DataType>,
    order: Vec<SortKey>,
    /// Of the current batch.
    places: Vec<Place>,
    /// By function, or `None` for the peers', and by whether it is an end.
    edges: BTreeMap<(Option<usize>, bool), Edge>,
}

struct Edge {
    reader: RunReader,
    /// The batch that the edge is in, the number of its first row, and the edge's place in it.
    batch: Option<Batch>,
    first: usize,
    row: usize,
}

impl SpilledPartition {
    pub fn new(run: Run, types: &[DataType], order: &[SortKey]) -> Self {
        let (reader, types, order) = (run.clone().reader(), types.into(), order.into());
        Self { run, reader, types, order, places: Vec::new(), edges: BTreeMap::new() }
    }

    /// Moves on to the next batch.
    pub fn advance(&mut self) -> Result<Option<Batch>> {
        let Some(batch) = self.reader.next()? else { return Ok(None) };
        let keys = key_columns(&batch, &self.types, &self.order);
        let ends = self.move_edge((None, true), &keys, batch.rows)?;
        let partition = 0..self.run.rows();
        let mut last = self.places.pop();
        let place = |end| {
            let row = last.as_ref().map_or(0, |last| last.row + 1);
            let (peers, peers_before) = match last.take() {
                Some(last) if row < last.peers.end => (last.peers, last.peers_before),
                last => (row..end, last.map_or(0, |last| last.peers_before + 1)),
            };
            last.insert(Place { row, partition: partition.clone(), peers, peers_before }).clone()
        };
        self.places = ends.into_iter().map(place).collect();
        drop(keys);
        Ok(Some(batch))
    }

    /// Moves an edge to each row of `bounds` in turn.
    fn move_edge(
        &mut self,
        name: (Option<usize>, bool),
        bounds: &[KeyColumn],
        rows: usize,
    ) -> Result<Vec<usize>> {
        let edge = self.edges.entry(name).or_insert_with(|| Edge {
            reader: self.run.clone().reader(),
            batch: Some(Batch::empty(&self.types)),
            first: 0,
            row: 0,
        });
        let mut found = Vec::with_capacity(rows);
        while let Some(batch) = &edge.batch {
            let keys = key_columns(batch, &self.types, &self.order);
            while edge.row < batch.rows && found.len() < rows {
                match is_before(
                    KeyColumn::compare_rows(&keys, edge.row, bounds, found.len()),
                    name.1,
                ) {
                    true => edge.row += 1,
                    false => found.push(edge.first + edge.row),
                }
            }
            if found.len() == rows {
                break;
            }
            drop(keys);
            (edge.first, edge.row) = (edge.first + batch.rows, 0);
            edge.batch = edge.reader.next()?;
        }
        found.resize(rows, edge.first);
        Ok(found)
    }
}

impl Surroundings for SpilledPartition {
    fn places(&self) -> impl Iterator<Item = Place> {
        self.places.iter().cloned()
    }

    fn search(&mut self, function: usize, values: &ArrayRef, is_end: bool) -> Result<Vec<usize>> {
        let key = self.order[0];
        let bounds = [KeyColumn::new(values, &self.types[key.column], key)];
        self.move_edge((Some(function), is_end), &bounds, self.places.len())
    }

    fn rows(&self) -> &impl Rows {
        self
    }
}

impl Rows for SpilledPartition {
    fn covering(&self, rows: Range<usize>) -> impl Iterator<Item = Result<(usize, Batch)>> {
        self.run.covering(rows)
    }

    fn goes_on(&self) -> bool {
        !self.reader.is_at_end()
    }
}
