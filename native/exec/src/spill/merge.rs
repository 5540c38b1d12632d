//! Merges sorted runs. Of rows that tie, those of an earlier run come first.
//!
//! Each step takes from every run's current block the rows that no unread row can precede, and sorts
//! those together, which is as quick as a heap and needs no comparison of its own.

use std::cmp::Ordering;

use arrow_array::ArrayRef;
use bellows_memory::Reservation;
use bellows_plan::{DataType, SortKey};
use bellows_sort::{KeyColumn, sorted_rows};
use bellows_vector::nested::order_keys;
use bellows_vector::{Batch, concat};

use super::{Run, RunReader};
use crate::Result;
use crate::context::Context;
use crate::pipeline::Source;
use crate::sort::key_columns;

/// How many runs are merged at once. The least need about an operator's working memory.
const WIDTHS: [usize; 4] = [64, 32, 16, 8];

struct Cursor {
    reader: RunReader,
    block: Batch,
    /// The block's keys, with nested ones encoded once.
    keys: Vec<ArrayRef>,
    row: usize,
}

pub struct Merge {
    context: Context,
    types: Vec<DataType>,
    keys: Vec<SortKey>,
    cursors: Vec<Cursor>,
}

impl Merge {
    /// First merges neighbouring runs on disk, if `reservation` cannot have a block of each.
    pub fn new(
        context: &Context,
        reservation: &mut Reservation,
        (types, keys): (&[DataType], &[SortKey]),
        mut runs: Vec<Run>,
    ) -> Result<Self> {
        let (count, block) = (runs.len(), Run::block_bytes(context));
        let fits = |&width: &usize| context.reserve(reservation, 2 * block * width.min(count));
        let width = WIDTHS.into_iter().find(fits).unwrap_or(WIDTHS[WIDTHS.len() - 1]);
        let open = |runs: Vec<Run>| {
            let block = Batch::empty(types);
            let cursor = |run: Run| Cursor {
                reader: run.reader(),
                block: block.clone(),
                keys: Vec::new(),
                row: 0,
            };
            let cursors = runs.into_iter().map(cursor).collect();
            Self { context: context.clone(), types: types.into(), keys: keys.into(), cursors }
        };
        let mut start = 0;
        while runs.len() > width {
            let taken = width.min(runs.len() - width + 1);
            start = if start + taken > runs.len() { 0 } else { start };
            let mut merge = open(runs.drain(start..start + taken).collect());
            runs.insert(start, Run::of(context, types, || merge.next())?);
            start += 1;
        }
        Ok(open(runs))
    }

    fn refill(&mut self) -> Result<()> {
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.row == cursor.block.rows) {
            if let Some(block) = cursor.reader.next()? {
                let array = |key: &SortKey| match &self.types[key.column] {
                    nested if nested.is_nested() => order_keys(&block.columns[key.column], nested),
                    _ => block.columns[key.column].clone(),
                };
                cursor.keys = self.keys.iter().map(array).collect();
                (cursor.block, cursor.row) = (block, 0);
            }
        }
        self.cursors.retain(|cursor| cursor.row < cursor.block.rows);
        Ok(())
    }

    /// For each cursor, the end of the rows that come no later than the first block's end to come.
    fn ends(&self) -> Vec<usize> {
        let columns = self.cursors.iter().map(|cursor| {
            let column = |(array, key): (_, &SortKey)| match &self.types[key.column] {
                nested if nested.is_nested() => KeyColumn::new(array, &DataType::Binary, *key),
                flat => KeyColumn::new(array, flat, *key),
            };
            cursor.keys.iter().zip(&self.keys).map(column).collect::<Vec<_>>()
        });
        let columns: Vec<_> = columns.collect();
        let compare = |&(a, row): &(usize, usize), &(b, other): &(usize, usize)| -> Ordering {
            KeyColumn::compare_rows(&columns[a], row, &columns[b], other).then(a.cmp(&b))
        };
        let lasts = self.cursors.iter().map(|cursor| cursor.block.rows - 1).enumerate();
        let Some(bound) = lasts.min_by(compare) else { return Vec::new() };
        let end = |(index, cursor): (usize, &Cursor)| {
            let (mut low, mut high) = (cursor.row, cursor.block.rows);
            while low < high {
                let middle = low.midpoint(high);
                let is_due = compare(&(index, middle), &bound).is_le();
                (low, high) = if is_due { (middle + 1, high) } else { (low, middle) };
            }
            low
        };
        self.cursors.iter().enumerate().map(end).collect()
    }
}

impl Source for Merge {
    fn next(&mut self) -> Result<Option<Batch>> {
        self.refill()?;
        let mut parts = Vec::new();
        for (end, cursor) in self.ends().into_iter().zip(&mut self.cursors) {
            let start = std::mem::replace(&mut cursor.row, end);
            parts.extend((start < end).then(|| cursor.block.slice(start, end - start)));
        }
        if parts.len() <= 1 {
            return Ok(parts.pop());
        }
        let rows = concat(&self.types, parts);
        let keys = key_columns(&rows, &self.types, &self.keys);
        let order =
            sorted_rows(&keys, rows.rows, rows.rows, &|| self.context.host.task.check_cancelled())?;
        Ok(Some(rows.gather(&order)))
    }
}
