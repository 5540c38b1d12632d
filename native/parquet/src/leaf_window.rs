//! Holds some decoded rows of one leaf, and knows how large they are before they are put together.
//!
//! A dictionary or a run stands for any number of bytes, so no size in the footer bounds a batch.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use bellows_vector::array_bytes;

use crate::Result;
use crate::levels::{ENTRY_BYTES, LevelReader, Levels};

pub struct LeafWindow {
    reader: LevelReader,
    max_definition: i16,
    rows: Range<usize>,
    levels: Levels,
    values: Option<ArrayRef>,
    /// Where each row starts, and where the last ends. Empty until a part of the rows is asked for.
    starts: Vec<Start>,
}

#[derive(Clone, Copy, Default)]
struct Start {
    entry: usize,
    value: usize,
    bytes: usize,
}

impl LeafWindow {
    pub fn new(reader: LevelReader, max_definition: i16) -> Self {
        Self {
            reader,
            max_definition,
            rows: 0..0,
            levels: Levels::default(),
            values: None,
            starts: Vec::new(),
        }
    }

    /// The end of the first of `rows` that fit in about `bytes`, of which there is at least one.
    pub fn reach(&mut self, rows: Range<usize>, bytes: usize) -> Result<usize> {
        if rows.start >= self.rows.end {
            let (count, values);
            (self.levels, values, count) =
                self.reader.read(rows.start - self.rows.end, rows.len(), bytes)?;
            let is_small =
                array_bytes(&values) + ENTRY_BYTES * self.levels.definitions.len() <= bytes;
            (self.rows, self.values) = (rows.start..rows.start + count, Some(values));
            self.starts.clear();
            if is_small {
                return Ok(self.rows.end);
            }
        }
        let (first, end) =
            (rows.start - self.rows.start, rows.end.min(self.rows.end) - self.rows.start);
        let starts = &self.starts()[first..=end];
        let fitting = starts.partition_point(|start| start.bytes - starts[0].bytes <= bytes) - 1;
        Ok(rows.start + fitting.max(1))
    }

    /// The levels and values of rows that [`Self::reach`] has reached. Each row is taken at most once.
    pub fn take(&mut self, rows: Range<usize>) -> (Levels, ArrayRef) {
        let values = self.values.clone().expect("the rows have been reached");
        if rows == self.rows {
            self.values = None;
            return (std::mem::take(&mut self.levels), values);
        }
        let [start, end] = [rows.start, rows.end].map(|row| {
            let row = row - self.rows.start;
            self.starts()[row]
        });
        let levels = Levels {
            definitions: self.levels.definitions[start.entry..end.entry].into(),
            repetitions: self.levels.repetitions[start.entry..end.entry].into(),
        };
        (levels, values.slice(start.value, end.value - start.value))
    }

    fn starts(&mut self) -> &[Start] {
        if let (true, Some(values)) = (self.starts.is_empty(), &self.values) {
            let strings = arrow_array::cast::AsArray::as_binary_view_opt(values);
            let mut next = Start::default();
            for (&definition, &repetition) in
                self.levels.definitions.iter().zip(&self.levels.repetitions)
            {
                self.starts.extend((repetition == 0).then_some(next));
                let has_value = definition == self.max_definition && next.value < values.len();
                let length =
                    strings.filter(|_| has_value).map_or(0, |own| own.views()[next.value] as u32);
                next = Start {
                    entry: next.entry + 1,
                    value: next.value + usize::from(has_value),
                    bytes: next.bytes + ENTRY_BYTES + length as usize,
                };
            }
            self.starts.resize(self.rows.len() + 1, next);
        }
        &self.starts
    }
}
