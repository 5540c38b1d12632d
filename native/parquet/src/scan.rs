//! Reads a split's row groups as batches: statistics first, then filters, then the other columns.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use bellows_batch::{BATCH_BYTES, BATCH_ROWS, Batch, primitive, repeat, set_rows};
use bellows_expr::Predicate;
use bellows_plan::{FileSplit, Operator, ParquetScan, Physical, PlanError, Value};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::assembly::Assembler;
use crate::column::ColumnReader;
use crate::file::Region;
use crate::filter::{RowFilter, Test};
use crate::footer::{self, Origin};
use crate::page::Rows;
use crate::pruning::{Condition, Demand};
use crate::{KeySet, ReadAt, Result};

/// The most rows filtered at once, to fill one batch when few pass.
const MAX_STRIDE: usize = 8 * BATCH_ROWS;
/// About what a column's reader holds: a dictionary and a page, of the size that writers default to.
const COLUMN_BYTES: usize = 2 << 20;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct ScanCounters {
    pub row_groups_skipped: u64,
    pub rows_skipped: u64,
}

/// What one task's splits share.
pub struct Scan {
    spec: ParquetScan,
    layouts: Vec<Physical>,
    condition: Condition,
    filters: Vec<RowFilter>,
    /// The share of rows that lately passed all filters.
    kept: f64,
    pub counters: ScanCounters,
}

impl Scan {
    /// `keys` are sets that the given columns' values must be in for a row to matter.
    pub fn new(
        operator: &Operator,
        spec: &ParquetScan,
        keys: &[(usize, Arc<KeySet>)],
    ) -> std::result::Result<Self, PlanError> {
        let mut filters = Vec::new();
        for &root in &spec.filters {
            let predicate = Predicate::new(&operator.exprs, root)?;
            // Spark raises on rows that a later filter would drop.
            if predicate.can_fail() {
                break;
            } else if predicate.needs_callback() {
                continue;
            }
            let columns = predicate.columns().to_vec();
            filters.push(RowFilter::new(Test::Predicate(predicate), columns));
        }
        let mut conditions: Vec<_> =
            spec.filters.iter().map(|&root| Condition::new(&operator.exprs, root)).collect();
        for (column, keys) in keys {
            filters.push(RowFilter::new(Test::Keys(keys.clone()), vec![*column]));
            conditions.push(Condition::Column(*column, Demand::Keys(keys.clone())));
        }
        Ok(Self {
            spec: spec.clone(),
            layouts: operator.output.iter().map(|each| each.physical()).collect(),
            condition: Condition::All(conditions),
            filters,
            kept: 1.0,
            counters: ScanCounters::default(),
        })
    }

    /// Reads the footer. No row has been lost if this fails.
    pub fn open(&self, file: Arc<dyn ReadAt>, split: &FileSplit) -> Result<SplitReader> {
        let file = Region::new(file, split.file_size);
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file)?;
        let origins = footer::origins(&footer, &self.spec, split)?;
        let groups = (0..footer.num_row_groups()).rev();
        let groups =
            groups.filter(|&group| footer::belongs_to(footer.row_group(group), split)).collect();
        Ok(SplitReader {
            file,
            footer,
            origins,
            groups,
            candidates: Vec::new(),
            columns: Vec::new(),
            max_rows: MAX_STRIDE,
            bytes: 0,
        })
    }
}

enum Column {
    Stored(Box<ColumnReader>),
    Assembled(Box<Assembler>),
    Constant(Value, Physical),
    /// With the number of the row group's first row.
    RowIndex(i64),
}

impl Column {
    fn read(&mut self, rows: Rows) -> Result<ArrayRef> {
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

pub struct SplitReader {
    file: Region,
    footer: ParquetMetaData,
    origins: Vec<Origin>,
    /// The row groups still to read, and the current one's rows still to read, both last first.
    groups: Vec<usize>,
    candidates: Vec<Range<usize>>,
    columns: Vec<Column>,
    /// The most rows of the current row group to read at once, and about what its readers hold.
    max_rows: usize,
    bytes: usize,
}

impl SplitReader {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The next batch, which has no rows if all that were looked at were skipped.
    pub fn next(&mut self, scan: &mut Scan) -> Result<Option<Batch>> {
        while self.candidates.is_empty() {
            let Some(group) = self.groups.pop() else { return Ok(None) };
            self.start_group(group, scan)?;
        }
        let stride = if scan.kept > 0.85 {
            BATCH_ROWS
        } else {
            (0.85 * BATCH_ROWS as f64 / scan.kept) as usize
        };
        let left = self.candidates.last_mut().expect("some rows are left");
        let span = left.start
            ..left.end.min(left.start + self.max_rows.min(stride.min(MAX_STRIDE) / 64 * 64));
        left.start = span.end;
        self.candidates.pop_if(|left| left.start == left.end);

        let selection = self.filter(span.clone(), scan)?;
        let rows = selection.as_deref().map_or(Rows::Span(span.clone()), Rows::Listed);
        scan.kept = rows.len() as f64 / span.len() as f64;
        scan.counters.rows_skipped += (span.len() - rows.len()) as u64;
        let columns = self.columns.iter_mut().filter(|_| rows.len() > 0);
        let columns = columns.map(|column| column.read(rows.clone())).collect::<Result<_>>()?;
        Ok(Some(Batch { columns, rows: rows.len() }))
    }

    fn start_group(&mut self, group: usize, scan: &mut Scan) -> Result<()> {
        let before = &self.footer.row_groups()[..group];
        let group = self.footer.row_group(group);
        let rows = group.num_rows() as usize;
        self.candidates = scan.condition.candidates(&self.file, &self.footer, group, &self.origins);
        self.candidates.reverse();
        if self.candidates.is_empty() {
            scan.counters.row_groups_skipped += 1;
            return Ok(());
        }
        scan.counters.rows_skipped +=
            (rows - self.candidates.iter().map(Range::len).sum::<usize>()) as u64;
        let leaves = self.origins.iter().flat_map(Origin::leaves);
        let chunks = leaves.clone().map(|leaf| group.column(leaf).byte_range());
        self.file
            .expect(&chunks.map(|(start, length)| start..start + length).collect::<Vec<_>>())?;
        let sizes = leaves.map(|leaf| group.column(leaf).uncompressed_size().max(0) as usize);
        let row_bytes = sizes.clone().fold(0, usize::saturating_add) / rows.max(1);
        self.max_rows = (BATCH_BYTES / row_bytes.max(1)).max(1);
        self.bytes = sizes.map(|size| size.min(COLUMN_BYTES + self.file.read_ahead())).sum();
        let columns =
            self.origins.iter().zip(&scan.layouts).map(|(origin, &physical)| match origin {
                Origin::Constant(value) => Ok(Column::Constant(value.clone(), physical)),
                Origin::RowIndex => {
                    Ok(Column::RowIndex(before.iter().map(|group| group.num_rows()).sum()))
                }
                Origin::Assembled(shape) => {
                    Ok(Column::Assembled(Box::new(Assembler::new(&self.file, group, shape)?)))
                }
                Origin::Leaf(leaf, conversion) => {
                    let reader =
                        ColumnReader::new(&self.file, group.column(*leaf), rows, *conversion)?;
                    Ok(Column::Stored(Box::new(reader)))
                }
            });
        self.columns = columns.collect::<Result<_>>()?;
        Ok(())
    }

    /// The rows of `span` that pass, or `None` for all. The filter that kept the fewest goes first.
    fn filter(&mut self, span: Range<usize>, scan: &mut Scan) -> Result<Option<Vec<u32>>> {
        let mut selection: Option<Vec<u32>> = None;
        scan.filters.sort_by(|a, b| a.kept.total_cmp(&b.kept));
        for filter in &mut scan.filters {
            let rows = selection.as_deref().map_or(Rows::Span(span.clone()), Rows::Listed);
            if rows.len() == 0 || !filter.is_due() {
                continue;
            }
            let passed = if let [column] = filter.columns[..]
                && let Column::Stored(reader) = &mut self.columns[column]
            {
                filter.on_column(reader, rows.clone())?
            } else {
                let arrays =
                    filter.columns.iter().map(|&column| self.columns[column].read(rows.clone()));
                filter.on_arrays(&arrays.collect::<Result<Vec<_>>>()?, rows.len())
            };
            let count = passed.count_set_bits();
            filter.record(count, rows.len());
            if count < rows.len() {
                let mut kept = set_rows(&passed);
                match rows {
                    Rows::Span(span) => kept.iter_mut().for_each(|row| *row += span.start as u32),
                    Rows::Listed(rows) => {
                        kept.iter_mut().for_each(|row| *row = rows[*row as usize])
                    }
                }
                selection = Some(kept);
            }
        }
        Ok(selection)
    }
}
