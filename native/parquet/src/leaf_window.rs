//! Buffers decoded rows of one leaf, and measures their size before they are assembled.
//!
//! A dictionary or a run-length encoded run can expand to any number of bytes, so the sizes in the
//! footer cannot bound the size of a batch.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use bellows_vector::array_bytes;

use crate::Result;
use crate::levels::{ENTRY_BYTES, LevelReader, Levels};

pub struct LeafWindow {
    reader: LevelReader,
    max_definition: i16,
    /// The rows of the row group that `levels` and `values` hold.
    rows: Range<usize>,
    levels: Levels,
    /// The non-null values. `None` before the first read, and after the whole window has been
    /// taken.
    values: Option<ArrayRef>,
    /// Where each buffered row starts, followed by where the last row ends. This is computed only
    /// when a caller needs part of the window, and is empty until then.
    row_offsets: Vec<RowOffsets>,
}

/// The numbers of entries, non-null values and estimated bytes that come before a row in the
/// window.
#[derive(Clone, Copy, Default)]
struct RowOffsets {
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
            row_offsets: Vec::new(),
        }
    }

    /// Buffers the longest prefix of `rows` that fits in about `max_bytes`, and returns the end of
    /// that prefix. The prefix has at least one row, however large that row is.
    pub fn fill(&mut self, rows: Range<usize>, max_bytes: usize) -> Result<usize> {
        if rows.start >= self.rows.end {
            let (count, values);
            (self.levels, values, count) =
                self.reader.read(rows.start - self.rows.end, rows.len(), max_bytes)?;
            let all_fit =
                array_bytes(&values) + ENTRY_BYTES * self.levels.definitions.len() <= max_bytes;
            (self.rows, self.values) = (rows.start..rows.start + count, Some(values));
            self.row_offsets.clear();
            if all_fit {
                return Ok(self.rows.end);
            }
        }
        let (first, end) =
            (rows.start - self.rows.start, rows.end.min(self.rows.end) - self.rows.start);
        let offsets = &self.row_offsets()[first..=end];
        let fitting_rows =
            offsets.partition_point(|row| row.bytes - offsets[0].bytes <= max_bytes) - 1;
        Ok(rows.start + fitting_rows.max(1))
    }

    /// Returns the levels and non-null values of `rows`, which [`Self::fill`] must have buffered.
    /// Each row may be taken at most once.
    pub fn take(&mut self, rows: Range<usize>) -> (Levels, ArrayRef) {
        let values = self.values.clone().expect("`fill` has buffered the rows");
        if rows == self.rows {
            self.values = None;
            return (std::mem::take(&mut self.levels), values);
        }
        let [start, end] = [rows.start, rows.end].map(|row| {
            let row = row - self.rows.start;
            self.row_offsets()[row]
        });
        let levels = Levels {
            definitions: self.levels.definitions[start.entry..end.entry].into(),
            repetitions: self.levels.repetitions[start.entry..end.entry].into(),
        };
        (levels, values.slice(start.value, end.value - start.value))
    }

    fn row_offsets(&mut self) -> &[RowOffsets] {
        if let (true, Some(values)) = (self.row_offsets.is_empty(), &self.values) {
            let strings = arrow_array::cast::AsArray::as_binary_view_opt(values);
            let mut next = RowOffsets::default();
            for (&definition, &repetition) in
                self.levels.definitions.iter().zip(&self.levels.repetitions)
            {
                // Repetition level zero starts a row.
                self.row_offsets.extend((repetition == 0).then_some(next));
                let has_value = definition == self.max_definition && next.value < values.len();
                // The low 32 bits of a string view are the string's length.
                let length = strings
                    .filter(|_| has_value)
                    .map_or(0, |strings| strings.views()[next.value] as u32);
                next = RowOffsets {
                    entry: next.entry + 1,
                    value: next.value + usize::from(has_value),
                    bytes: next.bytes + ENTRY_BYTES + length as usize,
                };
            }
            self.row_offsets.resize(self.rows.len() + 1, next);
        }
        &self.row_offsets
    }
}
