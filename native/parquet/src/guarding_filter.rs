//! Finds the rows that a [`GuardingFilter`] requires the reader to skip.
//!
//! Spark may skip data by statistics, by a dictionary or by a Bloom filter. Each of those methods
//! rules out only pages in which no row passes the filter. To cover them all, this module evaluates
//! the filter on the values themselves, and stops at the first passing row of each page.

use std::ops::Range;

use bellows_scan::GuardingFilter;
use bellows_vector::BATCH_ROWS;

use crate::Result;
use crate::flat_page::RowSelection;
use crate::footer::ColumnSource;
use crate::pruning::page_starts;
use crate::row_group::{RowGroup, prepare_batch};

/// Splits the row group at every page boundary of the filter's columns, and returns the resulting
/// row ranges in which no row passes the filter.
pub fn excluded_ranges(filter: &GuardingFilter, group: &RowGroup) -> Result<Vec<Range<usize>>> {
    let (columns, rows) = (filter.predicate.columns(), group.rows());
    let mut boundaries = vec![0, rows];
    for leaf in columns.iter().flat_map(|&column| group.sources[column].leaves()) {
        let chunk = group.metadata().column(leaf);
        boundaries.extend(page_starts(group.file, chunk, rows).unwrap_or_default());
    }
    boundaries.sort_unstable();
    boundaries.dedup();
    let ranges = boundaries.windows(2).map(|ends| ends[0]..ends[1]);

    let readers = columns.iter().map(|&column| group.reader(column));
    let mut readers = readers.collect::<Result<Vec<_>>>()?;
    let mut excluded = Vec::new();
    let max_failing = max_failing_rows(filter, group);
    'ranges: for range in ranges.filter(|range| range.len() <= max_failing) {
        let mut start = range.start;
        while start < range.end {
            let batch_end = range.end.min(start + BATCH_ROWS);
            let span = start..prepare_batch(readers.iter_mut(), start..batch_end)?;
            start = span.end;
            let arrays =
                readers.iter_mut().map(|reader| reader.read(RowSelection::Range(span.clone())));
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            if filter.predicate.evaluate(&arrays, span.len()).count_set_bits() > 0 {
                continue 'ranges;
            }
        }
        excluded.push(range);
    }
    Ok(excluded)
}

/// An upper bound on the number of rows that fail the filter. A longer range must have a passing
/// row, and need not be read.
///
/// The only known bound is for `IS NOT NULL`, where it is the chunk's null count.
fn max_failing_rows(filter: &GuardingFilter, group: &RowGroup) -> usize {
    let nulls = match *filter.predicate.columns() {
        [column]
            if filter.is_not_null
                && let ColumnSource::Flat(leaf, _) = group.sources[column] =>
        {
            group.metadata().column(leaf).statistics().and_then(|stats| stats.null_count_opt())
        }
        _ => None,
    };
    nulls.map_or(usize::MAX, |nulls| nulls as usize)
}
