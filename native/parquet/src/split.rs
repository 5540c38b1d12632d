//! Reads a split's row groups as batches: statistics first, then filters, then the other columns.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use bellows_plan::FileSplit;
use bellows_scan::{FormatReader, ReadAt, RowFilter, Scan, SplitReader};
use bellows_vector::{BATCH_BYTES, BATCH_ROWS, Batch, set_rows};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::Length;

use crate::column::ColumnReader;
use crate::file::Region;
use crate::footer::{self, Origin};
use crate::page::Rows;
use crate::row_group::{Column, RowGroup, prepare};
use crate::{Result, guard, pruning};

/// The most rows filtered at once, to fill one batch when few pass.
const MAX_STRIDE: usize = 8 * BATCH_ROWS;
/// About what a column's reader holds: a dictionary and a page, of the size that writers default to.
const COLUMN_BYTES: usize = 2 << 20;

pub struct ParquetReader;

impl FormatReader for ParquetReader {
    fn open(
        &self,
        scan: &Scan,
        file: Arc<dyn ReadAt>,
        split: &FileSplit,
    ) -> Result<Box<dyn SplitReader>> {
        let file = Region::new(file, split.file_size);
        let (footer, footer_bytes) = footer::read(&file)?;
        let origins = footer::origins(&footer, &scan.spec, split)?;
        let groups = (0..footer.num_row_groups()).rev();
        let groups =
            groups.filter(|&group| footer::belongs_to(footer.row_group(group), split)).collect();
        Ok(Box::new(ParquetSplit {
            file,
            footer,
            footer_bytes,
            origins,
            groups,
            candidates: Vec::new(),
            columns: Vec::new(),
            selected: None,
            max_rows: MAX_STRIDE,
            bytes: 0,
        }))
    }
}

/// The rows that have passed the filters: a span, or those listed of it.
type Selected = (Range<usize>, Option<Vec<u32>>);

struct ParquetSplit {
    file: Region,
    footer: ParquetMetaData,
    footer_bytes: u64,
    origins: Vec<Origin>,
    /// The row groups still to read, and the current one's rows still to read, both last first.
    groups: Vec<usize>,
    candidates: Vec<Range<usize>>,
    columns: Vec<Column>,
    /// Those that are still to be read.
    selected: Option<Selected>,
    /// The most rows of the current row group to read at once, and about what its readers hold.
    max_rows: usize,
    bytes: usize,
}

impl SplitReader for ParquetSplit {
    fn memory_bytes(&self) -> usize {
        self.bytes
    }

    /// Spark's reader takes whole column chunks, and has no runtime filters.
    fn ranges_that_spark_reads(&self, scan: &Scan) -> Vec<Range<u64>> {
        let end = self.file.len();
        let mut ranges = Vec::new();
        for group in self.groups.iter().map(|&group| self.footer.row_group(group)) {
            if !pruning::may_hold_in(&scan.pushed_filter, &self.footer, group, &self.origins) {
                continue;
            }
            for chunk in self.origins.iter().flat_map(Origin::leaves).map(|leaf| group.column(leaf))
            {
                let (start, length) = chunk.byte_range();
                ranges.push(start..start + length);
                ranges.extend(
                    chunk.column_index_range().into_iter().chain(chunk.offset_index_range()),
                );
            }
        }
        ranges.push(end - self.footer_bytes..end);
        ranges
    }

    fn next_batch(&mut self, scan: &mut Scan) -> Result<Option<Batch>> {
        let (span, listed) = match self.selected.take() {
            Some(selected) => selected,
            None if let Some(selected) = self.select(scan)? => selected,
            None => return Ok(None),
        };
        let mut rest = listed.as_deref().map_or(Rows::Span(span.clone()), Rows::Listed);
        let Some(first) = rest.first() else {
            return Ok(Some(Batch { columns: Vec::new(), rows: 0 }));
        };
        let last = listed.as_ref().map_or(span.end - 1, |listed| listed[listed.len() - 1] as usize);
        let end = prepare(self.columns.iter_mut(), first..last + 1)?;
        let rows = rest.take_before(end);
        let columns = self.columns.iter_mut().map(|column| column.read(rows.clone()));
        let batch = Batch { columns: columns.collect::<Result<_>>()?, rows: rows.len() };
        if end <= last {
            self.selected =
                Some((end..span.end, listed.map(|mut listed| listed.split_off(batch.rows))));
        }
        Ok(Some(batch))
    }
}

impl ParquetSplit {
    /// Filters the next span of candidate rows.
    fn select(&mut self, scan: &mut Scan) -> Result<Option<Selected>> {
        while self.candidates.is_empty() {
            let Some(group) = self.groups.pop() else { return Ok(None) };
            self.start_group(group, scan)?;
        }
        let stride = if scan.selectivity > 0.85 {
            BATCH_ROWS
        } else {
            (0.85 * BATCH_ROWS as f64 / scan.selectivity) as usize
        };
        let left = self.candidates.last_mut().expect("some rows are left");
        let mut span = left.start
            ..left.end.min(left.start + self.max_rows.min(stride.min(MAX_STRIDE) / 64 * 64));
        let columns = self.columns.iter_mut().enumerate();
        let tested =
            columns.filter(|(index, _)| scan.is_filtered[*index]).map(|(_, column)| column);
        span.end = prepare(tested, span.clone())?;
        left.start = span.end;
        self.candidates.pop_if(|left| left.start == left.end);

        let listed = self.filter(span.clone(), scan)?;
        let rows = listed.as_ref().map_or(span.len(), Vec::len);
        scan.selectivity = rows as f64 / span.len() as f64;
        scan.counters.rows_skipped += (span.len() - rows) as u64;
        Ok(Some((span, listed)))
    }

    fn start_group(&mut self, index: usize, scan: &mut Scan) -> Result<()> {
        let (file, footer, origins) = (&self.file, &self.footer, &self.origins);
        let current = RowGroup { file, footer, index, origins, layouts: &scan.layouts };
        let (group, rows) = (footer.row_group(index), current.rows());
        if pruning::may_hold_in(&scan.statistics_filter, footer, group, origins) {
            let mut excluded = Vec::new();
            for filter in &scan.guarding_filters {
                excluded.extend(guard::excluded(filter, &current)?);
            }
            self.candidates = pruning::candidates(
                &scan.statistics_filter,
                file,
                (footer, group),
                origins,
                excluded,
            );
        }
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
            .prefetch(&chunks.map(|(start, length)| start..start + length).collect::<Vec<_>>())?;
        let sizes = leaves.map(|leaf| group.column(leaf).uncompressed_size().max(0) as usize);
        let row_bytes = sizes.clone().fold(0, usize::saturating_add) / rows.max(1);
        self.max_rows = (BATCH_BYTES / row_bytes.max(1)).max(1);
        self.bytes = sizes.map(|size| size.min(COLUMN_BYTES + self.file.read_ahead())).sum();
        self.columns =
            (0..origins.len()).map(|column| current.reader(column)).collect::<Result<_>>()?;
        Ok(())
    }

    /// The rows of `span` that pass, or `None` for all. The filter that kept the fewest goes first.
    fn filter(&mut self, span: Range<usize>, scan: &mut Scan) -> Result<Option<Vec<u32>>> {
        let mut selection: Option<Vec<u32>> = None;
        scan.row_filters.sort_by(|a, b| a.selectivity.total_cmp(&b.selectivity));
        for filter in &mut scan.row_filters {
            let rows = selection.as_deref().map_or(Rows::Span(span.clone()), Rows::Listed);
            if rows.len() == 0 || !filter.is_due() {
                continue;
            }
            let passed = if let [column] = filter.columns[..]
                && let Column::Stored(reader) = &mut self.columns[column]
            {
                test_column(filter, reader, rows.clone())?
            } else {
                let arrays =
                    filter.columns.iter().map(|&column| self.columns[column].read(rows.clone()));
                filter.test(&arrays.collect::<Result<Vec<_>>>()?, rows.len())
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

/// Applies a filter on one flat column, through the column's dictionary where its pages use one.
fn test_column(
    filter: &mut RowFilter,
    reader: &mut ColumnReader,
    rows: Rows,
) -> Result<BooleanBuffer> {
    let mut passed = BooleanBufferBuilder::new(rows.len());
    for piece in reader.pieces(rows)? {
        passed.append_buffer(&match &piece.codes {
            Some((indices, nulls))
                if reader.is_dictionary(&piece.values) && !piece.values.is_empty() =>
            {
                filter.test_dictionary(&piece.values, indices, nulls.as_ref())
            }
            _ => {
                let array = piece.into_array();
                filter.test(std::slice::from_ref(&array), array.len())
            }
        });
    }
    Ok(passed.finish())
}
