//! One row group, and a reader for each of a scan's columns in it.

use std::ops::Range;

use arrow_array::ArrayRef;
use bellows_plan::{Physical, Value};
use bellows_vector::{BATCH_BYTES, primitive, repeat};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use crate::Result;
use crate::assembly::Assembler;
use crate::chunk::ChunkPages;
use crate::column::ColumnReader;
use crate::file::Region;
use crate::footer::Origin;
use crate::page::Rows;

/// A leaf of numbers that do not repeat takes this much for a full batch.
const LEAST_LEAF_BYTES: usize = 128 << 10;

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
                let pages = ChunkPages::new(self.file, chunk, self.rows(), *conversion)?;
                Column::Stored(Box::new(ColumnReader::new(pages, self.rows())))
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

/// Prepares the assembled ones among `columns` for the first of `rows` that make a batch, and says
/// where those end.
pub fn prepare<'a>(
    columns: impl Iterator<Item = &'a mut Column>,
    mut rows: Range<usize>,
) -> Result<usize> {
    let assemblers = columns
        .filter_map(|column| if let Column::Assembled(own) = column { Some(own) } else { None });
    let assemblers: Vec<_> = assemblers.collect();
    let leaves: usize = assemblers.iter().map(|own| own.leaves()).sum();
    for assembler in assemblers {
        rows.end =
            assembler.prepare(rows.clone(), (BATCH_BYTES / leaves.max(1)).max(LEAST_LEAF_BYTES))?;
    }
    Ok(rows.end)
}

impl Column {
    /// The rows of an assembled column must have been prepared.
    pub fn read(&mut self, rows: Rows) -> Result<ArrayRef> {
        match self {
            Self::Stored(reader) => reader.read(rows),
            Self::Assembled(assembler) => Ok(assembler.read(rows)),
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
