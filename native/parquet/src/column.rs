//! Reads rows of one column chunk, and neither decompresses nor decodes a page that has none of them.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use bellows_batch::gather_nullable;
use parquet::column::page::PageReader;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::file::Region;
use crate::page::{Page, Rows};
use crate::plain::Conversion;
use crate::sections::check_codes;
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
    source: SerializedPageReader<Region>,
    conversion: Conversion,
    is_optional: bool,
    rows: usize,
    dictionary: Option<ArrayRef>,
    /// The pages that the current batch has needed.
    pages: VecDeque<Page>,
    /// The first row of the next page in the file.
    next_row: usize,
}

impl ColumnReader {
    pub fn new(
        file: &Region,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        conversion: Conversion,
    ) -> Result<Self> {
        Ok(Self {
            source: file.pages(chunk, rows)?,
            conversion,
            is_optional: chunk.column_descr().max_def_level() > 0,
            rows,
            dictionary: None,
            pages: VecDeque::new(),
            next_row: 0,
        })
    }

    pub fn is_dictionary(&self, values: &ArrayRef) -> bool {
        self.dictionary.as_ref().is_some_and(|dictionary| Arc::ptr_eq(dictionary, values))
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
            let header = self.source.peek_next_page()?.ok_or(SHORT)?;
            let rows = header.num_levels.unwrap_or(0);
            if rows > self.rows - self.next_row {
                return Err(SHORT);
            } else if header.is_dict {
                let page = self.source.get_next_page()?.ok_or(SHORT)?;
                self.dictionary = Some(
                    self.conversion.decode(page.buffer().clone(), page.num_values() as usize)?,
                );
            } else if self.next_row + rows <= row {
                self.source.skip_next_page()?;
            } else {
                let raw = self.source.get_next_page()?.ok_or(SHORT)?;
                let dictionary = self.dictionary.as_ref();
                self.pages.push_back(Page::new(
                    raw,
                    self.next_row,
                    self.is_optional,
                    self.conversion,
                    dictionary,
                )?);
            }
            self.next_row += rows;
        }
        self.pages.iter().position(|page| page.rows.contains(&row)).ok_or(SHORT)
    }
}
