//! Creates the reader for each of a scan's columns in one row group.

use std::ops::Range;

use arrow_array::ArrayRef;
use bellows_plan::{PhysicalType, Value};
use bellows_vector::{BATCH_BYTES, primitive, repeat};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use crate::Result;
use crate::assembly::Assembler;
use crate::chunk::ChunkPages;
use crate::file::FileRegion;
use crate::flat_column::FlatColumnReader;
use crate::flat_page::RowSelection;
use crate::footer::ColumnSource;

/// The smallest size limit that a leaf is given, however many leaves share a batch. This is enough
/// for a full batch of a numeric leaf that is not inside a list.
const MIN_LEAF_BYTES: usize = 128 << 10;

/// One row group of a file, and what is needed to read the scan's columns from it.
pub struct RowGroup<'a> {
    pub file: &'a FileRegion,
    pub footer: &'a ParquetMetaData,
    /// The row group's position in the file.
    pub index: usize,
    /// The source of each of the scan's columns.
    pub sources: &'a [ColumnSource],
    /// The layout of each of the scan's columns.
    pub layouts: &'a [PhysicalType],
}

impl RowGroup<'_> {
    pub fn metadata(&self) -> &RowGroupMetaData {
        self.footer.row_group(self.index)
    }

    pub fn rows(&self) -> usize {
        self.metadata().num_rows() as usize
    }

    pub fn reader(&self, column: usize) -> Result<ColumnReader> {
        Ok(match &self.sources[column] {
            ColumnSource::Constant(value) => {
                ColumnReader::Constant(value.clone(), self.layouts[column])
            }
            ColumnSource::RowIndex => {
                let earlier_groups = &self.footer.row_groups()[..self.index];
                ColumnReader::RowIndex(earlier_groups.iter().map(|group| group.num_rows()).sum())
            }
            ColumnSource::Assembled(field) => {
                let assembler = Assembler::new(self.file, self.metadata(), field)?;
                ColumnReader::Assembled(Box::new(assembler))
            }
            ColumnSource::Flat(leaf, conversion) => {
                let chunk = self.metadata().column(*leaf);
                let pages = ChunkPages::new(self.file, chunk, self.rows(), *conversion)?;
                ColumnReader::Flat(Box::new(FlatColumnReader::new(pages, self.rows())))
            }
        })
    }
}

/// Reads one of the scan's columns in one row group. Each variant corresponds to a
/// [`ColumnSource`].
pub enum ColumnReader {
    Flat(Box<FlatColumnReader>),
    Assembled(Box<Assembler>),
    Constant(Value, PhysicalType),
    /// Holds the position in the file of the row group's first row.
    RowIndex(i64),
}

/// Assembles a prefix of `rows` in each assembled column among `columns`, and returns the end of
/// that prefix. The leaves share [`BATCH_BYTES`] equally, so the prefix fits in about one batch.
pub fn prepare_batch<'a>(
    columns: impl Iterator<Item = &'a mut ColumnReader>,
    mut rows: Range<usize>,
) -> Result<usize> {
    let assemblers = columns.filter_map(|column| {
        if let ColumnReader::Assembled(assembler) = column { Some(assembler) } else { None }
    });
    let assemblers: Vec<_> = assemblers.collect();
    let leaf_count: usize = assemblers.iter().map(|assembler| assembler.leaf_count()).sum();
    let max_leaf_bytes = (BATCH_BYTES / leaf_count.max(1)).max(MIN_LEAF_BYTES);
    for assembler in assemblers {
        rows.end = assembler.prepare(rows.clone(), max_leaf_bytes)?;
    }
    Ok(rows.end)
}

impl ColumnReader {
    /// Reads `rows`. For an assembled column, [`prepare_batch`] must have covered those rows.
    pub fn read(&mut self, rows: RowSelection) -> Result<ArrayRef> {
        match self {
            Self::Flat(reader) => reader.read(rows),
            Self::Assembled(assembler) => Ok(assembler.read(rows)),
            Self::Constant(value, physical) => Ok(repeat(value, *physical, rows.len())),
            Self::RowIndex(first) => {
                let row_indices: Vec<i64> = match rows {
                    RowSelection::Range(span) => span.map(|row| *first + row as i64).collect(),
                    RowSelection::Indices(rows) => {
                        rows.iter().map(|&row| *first + i64::from(row)).collect()
                    }
                };
                Ok(primitive(row_indices, None))
            }
        }
    }
}
