//! Reads selected rows of a flat column's chunk. A page with no selected row is neither
//! decompressed nor decoded.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use bellows_vector::gather_nullable;

use crate::chunk::ChunkPages;
use crate::data_page::check_indices;
use crate::flat_page::{FlatPage, RowSelection};
use crate::{Result, ScanError};

/// Consecutive selected rows whose values all come from one array: a page's values, or the chunk's
/// dictionary. A filter can run on the dictionary before the values are gathered.
pub struct ColumnSlice {
    pub values: ArrayRef,
    /// Each row's index in `values`, and which rows are null. `None` if `values` already has
    /// exactly one value for each row.
    pub indices: Option<(Vec<u32>, Option<NullBuffer>)>,
}

impl ColumnSlice {
    pub fn into_array(self) -> ArrayRef {
        match self.indices {
            Some((indices, nulls)) => {
                gather_nullable(&self.values, bytemuck::cast_slice(&indices), nulls.as_ref())
            }
            None => self.values,
        }
    }
}

/// Reads one flat column of one row group.
pub struct FlatColumnReader {
    chunk: ChunkPages,
    /// The number of rows in the row group.
    row_count: usize,
    /// The decoded pages that the current batch has needed so far.
    pages: VecDeque<FlatPage>,
    /// The first row of the next page in `chunk`.
    next_row: usize,
}

impl FlatColumnReader {
    pub fn new(chunk: ChunkPages, row_count: usize) -> Self {
        Self { chunk, row_count, pages: VecDeque::new(), next_row: 0 }
    }

    /// Whether `values` is the chunk's dictionary, and not the values of one page.
    pub fn is_dictionary(&self, values: &ArrayRef) -> bool {
        self.chunk.dictionary.as_ref().is_some_and(|dictionary| Arc::ptr_eq(dictionary, values))
    }

    /// Reads `rows`, and returns them in order without gathering their values.
    ///
    /// A later call may read the same rows again, or a subset of them. Pages that end before the
    /// first of `rows` are freed, so no later call may go back to an earlier row.
    pub fn read_slices(&mut self, mut rows: RowSelection) -> Result<Vec<ColumnSlice>> {
        while self.pages.front().is_some_and(|page| Some(page.rows.end) <= rows.first()) {
            self.pages.pop_front();
        }
        let mut slices = Vec::new();
        while let Some(row) = rows.first() {
            let mut page_index = self.find_page(row)?;
            let page = &self.pages[page_index];
            if let Some(values) = page.zero_copy_slice(&rows.clone().take_before(page.rows.end)) {
                rows.take_before(page.rows.end);
                slices.push(ColumnSlice { values, indices: None });
                continue;
            }
            let values = page.values.clone();
            // The eight spare indices are for the padding that `FlatPage::read_span` adds.
            let (mut indices, mut valid) =
                (Vec::with_capacity(rows.len() + 8), BooleanBufferBuilder::new(rows.len()));
            // Dictionary-encoded pages share one array of values, so they add to the same slice.
            while Arc::ptr_eq(&self.pages[page_index].values, &values) {
                let page = &self.pages[page_index];
                page.read(&rows.take_before(page.rows.end), &mut indices, &mut valid);
                let Some(row) = rows.first() else { break };
                page_index = self.find_page(row)?;
            }
            let nulls =
                Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
            let is_all_null = nulls.as_ref().is_some_and(|nulls| nulls.null_count() == nulls.len());
            // A null row has index zero, which is out of range if an all-null page has no values.
            if !is_all_null {
                check_indices(&indices, &values)?;
            }
            slices.push(ColumnSlice { values, indices: Some((indices, nulls)) });
        }
        Ok(slices)
    }

    /// Reads `rows` into one array. There must be at least one row.
    pub fn read(&mut self, rows: RowSelection) -> Result<ArrayRef> {
        let arrays: Vec<ArrayRef> =
            self.read_slices(rows)?.into_iter().map(ColumnSlice::into_array).collect();
        let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
        Ok(arrow_select::concat::concat(&arrays).expect("a column's slices have the same type"))
    }

    /// Returns the position in `self.pages` of the page that holds `row`. Reads that page if
    /// necessary, and skips the unread pages before it.
    fn find_page(&mut self, row: usize) -> Result<usize> {
        const ROW_COUNT_MISMATCH: ScanError =
            ScanError::Corrupt("a column's pages do not add up to its row group's rows");
        while self.next_row <= row {
            let page_rows = self
                .chunk
                .peek_entry_count()?
                .filter(|&page_rows| page_rows <= self.row_count - self.next_row)
                .ok_or(ROW_COUNT_MISMATCH)?;
            if self.next_row + page_rows <= row {
                self.chunk.skip_page()?;
            } else {
                self.pages.push_back(FlatPage::read_next(&mut self.chunk, self.next_row)?);
            }
            self.next_row += page_rows;
        }
        self.pages.iter().position(|page| page.rows.contains(&row)).ok_or(ROW_COUNT_MISMATCH)
    }
}
