//! One row group, and a reader for each of a scan's columns in it.

use arrow_array::ArrayRef;
use bellows_batch::{primitive, repeat};
use bellows_plan::{Physical, Value};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use crate::Result;
use crate::assembly::Assembler;
use crate::column::ColumnReader;
use crate::file::Region;
use crate::footer::Origin;
use crate::page::Rows;

pub struct RowGroup<'a> {
    pub file: &'a Region,
    pub footer: &'a ParquetMetaData,
    pub index: usize,
    /// For each of the scan's columns.
    pub origins: &'a [Origin],
    pub layouts: &'a [Physical],
}

impl RowGroup<'_> {
    pub fn metadata(&self) -> &RowGroupMetaData {
        self.footer.row_group(self.index)
    }

    pub fn rows(&self) -> usize {
        self.metadata().num_rows() as usize
    }

    pub fn reader(&self, column: usize) -> Result<Column> {
        Ok(match &self.origins[column] {
            Origin::Constant(value) => Column::Constant(value.clone(), self.layouts[column]),
            Origin::RowIndex => {
                let before = &self.footer.row_groups()[..self.index];
                Column::RowIndex(before.iter().map(|group| group.num_rows()).sum())
            }
            Origin::Assembled(shape) => {
                Column::Assembled(Box::new(Assembler::new(self.file, self.metadata(), shape)?))
            }
            Origin::Leaf(leaf, conversion) => {
                let chunk = self.metadata().column(*leaf);
                Column::Stored(Box::new(ColumnReader::new(
                    self.file,
                    chunk,
                    self.rows(),
                    *conversion,
                )?))
            }
        })
    }
}

pub enum Column {
    Stored(Box<ColumnReader>),
    Assembled(Box<Assembler>),
    Constant(Value, Physical),
    /// With the number of the row group's first row.
    RowIndex(i64),
}

impl Column {
    pub fn read(&mut self, rows: Rows) -> Result<ArrayRef> {
        match self {
            Self::Stored(reader) => reader.read(rows),
            Self::Assembled(assembler) => assembler.read(rows),
            Self::Constant(value, physical) => Ok(repeat(value, *physical, rows.len())),
            Self::RowIndex(first) => {
                let numbers: Vec<i64> = match rows {
                    Rows::Span(span) => span.map(|row| *first + row as i64).collect(),
                    Rows::Listed(rows) => rows.iter().map(|&row| *first + i64::from(row)).collect(),
                };
                Ok(primitive(numbers, None))
            }
        }
    }
}
