//! Reads rows of one column chunk, and neither decompresses nor decodes a page that has none of them.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use bellows_vector::gather_nullable;

use crate::chunk::ChunkPages;
use crate::data_page::check_codes;
use crate::page::{Page, Rows};
use crate::{Result, ScanError};

/// Consecutive rows whose values are in one array.
pub struct Piece {
    pub values: ArrayRef,
    /// Each row's index in `values`. `None` if the values are the rows'.
    pub codes: Option<(Vec<u32>, Option<NullBuffer>)>,
}

impl Piece {
    pub fn into_array(self) -> ArrayRef {
        match self.codes {
            Some((codes, nulls)) => {
                gather_nullable(&self.values, bytemuck::cast_slice(&codes), nulls.as_ref())
            }
            None => self.values,
        }
    }
}

pub struct ColumnReader {
    source: ChunkPages,
    rows: usize,
    /// The pages that the current batch has needed.
    pages: VecDeque<Page>,
    /// The first row of the next page in the file.
    next_row: usize,
}

impl ColumnReader {
    pub fn new(source: ChunkPages, rows: usize) -> Self {
        Self { source, rows, pages: VecDeque::new(), next_row: 0 }
    }

    pub fn is_dictionary(&self, values: &ArrayRef) -> bool {
        self.source.dictionary.as_ref().is_some_and(|dictionary| Arc::ptr_eq(dictionary, values))
    }

    /// Rows may be read again, or some of them, until rows past them have been.
    pub fn pieces(&mut self, mut rows: Rows) -> Result<Vec<Piece>> {
        while self.pages.front().is_some_and(|page| Some(page.rows.end) <= rows.first()) {
            self.pages.pop_front();
        }
        let mut pieces = Vec::new();
        while let Some(row) = rows.first() {
            let mut index = self.page_of(row)?;
            let page = &self.pages[index];
            if let Some(values) = page.slice(&rows.clone().take_before(page.rows.end)) {
                rows.take_before(page.rows.end);
                pieces.push(Piece { values, codes: None });
                continue;
            }
            let values = page.values.clone();
            let (mut codes, mut valid) =
                (Vec::with_capacity(rows.len() + 8), BooleanBufferBuilder::new(rows.len()));
            while Arc::ptr_eq(&self.pages[index].values, &values) {
                let page = &self.pages[index];
                page.read(&rows.take_before(page.rows.end), &mut codes, &mut valid);
                let Some(row) = rows.first() else { break };
                index = self.page_of(row)?;
            }
            let nulls =
                Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
            let is_all_null = nulls.as_ref().is_some_and(|nulls| nulls.null_count() == nulls.len());
            if !is_all_null {
                check_codes(&codes, &values)?;
            }
            pieces.push(Piece { values, codes: Some((codes, nulls)) });
        }
        Ok(pieces)
    }

    /// There must be at least one row.
    pub fn read(&mut self, rows: Rows) -> Result<ArrayRef> {
        let arrays: Vec<ArrayRef> = self.pieces(rows)?.into_iter().map(Piece::into_array).collect();
        let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
        Ok(arrow_select::concat::concat(&arrays).expect("the pieces have one type"))
    }

    fn page_of(&mut self, row: usize) -> Result<usize> {
        const SHORT: ScanError =
            ScanError::Corrupt("a column's pages do not add up to its row group's rows");
        while self.next_row <= row {
            let rows = self
                .source
                .peek_entries()?
                .filter(|&rows| rows <= self.rows - self.next_row)
                .ok_or(SHORT)?;
            if self.next_row + rows <= row {
                self.source.skip_page()?;
            } else {
                self.pages.push_back(Page::read_next(&mut self.source, self.next_row)?);
            }
            self.next_row += rows;
        }
        self.pages.iter().position(|page| page.rows.contains(&row)).ok_or(SHORT)
    }
}
