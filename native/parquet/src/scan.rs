//! Reads a split's row groups as batches: statistics first, then filters, then the other columns.

use std::ops::Range;
use std::sync::Arc;

use bellows_batch::{BATCH_BYTES, BATCH_ROWS, Batch, set_rows};
use bellows_expr::Predicate;
use bellows_plan::{FileSplit, Operator, ParquetScan, Physical, PlanError};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::Length;

use crate::file::Region;
use crate::filter::{RowFilter, Test};
use crate::footer::{self, Origin};
use crate::group::{Column, RowGroup, prepare};
use crate::guard::Guard;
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
    /// What the filters that Spark pushes down demand, and that together with the joins' keys.
    pushed: Condition,
    condition: Condition,
    guards: Vec<Guard>,
    filters: Vec<RowFilter>,
    /// For each column, whether a filter reads it.
    is_tested: Vec<bool>,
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
        let pushed = || {
            let roots = spec.pushed_filters.iter().filter(|_| !spec.ignores_statistics);
            roots.map(|&root| Condition::new(&operator.exprs, root)).collect::<Vec<_>>()
        };
        let mut conditions = pushed();
        for (column, keys) in keys {
            filters.push(RowFilter::new(Test::Keys(keys.clone()), vec![*column]));
            if !spec.ignores_statistics {
                conditions.push(Condition::Column(*column, Demand::Keys(keys.clone())));
            }
        }
        let guards = spec.guarding_filters.iter().map(|&root| Guard::new(&operator.exprs, root));
        let guards = guards.collect::<std::result::Result<Vec<_>, _>>()?;
        let mut is_tested = vec![false; operator.output.len()];
        filters
            .iter()
            .flat_map(|filter| &filter.columns)
            .for_each(|&column| is_tested[column] = true);
        Ok(Self {
            is_tested,
            spec: ParquetScan {
                host_reads: spec.host_reads || guards.iter().any(Guard::needs_host),
                ..spec.clone()
            },
            layouts: operator.output.iter().map(|each| each.physical()).collect(),
            pushed: Condition::All(pushed()),
            condition: Condition::All(conditions),
            guards,
            filters,
            kept: 1.0,
            counters: ScanCounters::default(),
        })
    }

    /// Reads the footer. No row has been lost if this fails.
    pub fn open(&self, file: Arc<dyn ReadAt>, split: &FileSplit) -> Result<SplitReader> {
        let file = Region::new(file, split.file_size);
        let (footer, footer_bytes) = footer::read(&file)?;
        let origins = footer::origins(&footer, &self.spec, split)?;
        let groups = (0..footer.num_row_groups()).rev();
        let groups =
            groups.filter(|&group| footer::belongs_to(footer.row_group(group), split)).collect();
        Ok(SplitReader {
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
        })
    }
}

/// The rows that have passed the filters: a span, or those listed of it.
type Selected = (Range<usize>, Option<Vec<u32>>);

pub struct SplitReader {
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

impl SplitReader {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The next batch, which has no rows if all that were looked at were skipped.
    pub fn next(&mut self, scan: &mut Scan) -> Result<Option<Batch>> {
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

    /// Filters the next span of candidate rows.
    fn select(&mut self, scan: &mut Scan) -> Result<Option<Selected>> {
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
        let mut span = left.start
            ..left.end.min(left.start + self.max_rows.min(stride.min(MAX_STRIDE) / 64 * 64));
        let columns = self.columns.iter_mut().enumerate();
        let tested = columns.filter(|(index, _)| scan.is_tested[*index]).map(|(_, column)| column);
        span.end = prepare(tested, span.clone())?;
        left.start = span.end;
        self.candidates.pop_if(|left| left.start == left.end);

        let listed = self.filter(span.clone(), scan)?;
        let rows = listed.as_ref().map_or(span.len(), Vec::len);
        scan.kept = rows as f64 / span.len() as f64;
        scan.counters.rows_skipped += (span.len() - rows) as u64;
        Ok(Some((span, listed)))
    }

    /// The bytes that Spark's reader may read of the split, which takes whole column chunks and knows
    /// nothing of joins' keys.
    pub fn ranges_that_spark_reads(&self, scan: &Scan) -> Vec<Range<u64>> {
        let end = self.file.len();
        let mut ranges = Vec::new();
        for group in self.groups.iter().map(|&group| self.footer.row_group(group)) {
            if !scan.pushed.may_hold_in(&self.footer, group, &self.origins) {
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

    fn start_group(&mut self, index: usize, scan: &mut Scan) -> Result<()> {
        let (file, footer, origins) = (&self.file, &self.footer, &self.origins);
        let current = RowGroup { file, footer, index, origins, layouts: &scan.layouts };
        let (group, rows) = (footer.row_group(index), current.rows());
        if scan.condition.may_hold_in(footer, group, origins) {
            let mut excluded = Vec::new();
            for guard in &scan.guards {
                excluded.extend(guard.excluded(&current)?);
            }
            self.candidates = scan.condition.candidates(file, (footer, group), origins, excluded);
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
            .expect(&chunks.map(|(start, length)| start..start + length).collect::<Vec<_>>())?;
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
