//! Finds the rows that a [`GuardingFilter`] obliges the reader to skip.
//!
//! Spark may skip by statistics, by a dictionary or by a Bloom filter. Each of those rules out only pages
//! in which no row passes. So this tests the values themselves, up to each page's first match.

use std::ops::Range;

use bellows_scan::GuardingFilter;
use bellows_vector::BATCH_ROWS;

use crate::Result;
use crate::footer::Origin;
use crate::page::Rows;
use crate::pruning::page_starts;
use crate::row_group::{RowGroup, prepare};

/// The stretches in which no row passes, between the page boundaries of the columns that it reads.
pub fn excluded(filter: &GuardingFilter, group: &RowGroup) -> Result<Vec<Range<usize>>> {
    let (columns, rows) = (filter.predicate.columns(), group.rows());
    let mut bounds = vec![0, rows];
    for leaf in columns.iter().flat_map(|&column| group.origins[column].leaves()) {
        let chunk = group.metadata().column(leaf);
        bounds.extend(page_starts(group.file, chunk, rows).unwrap_or_default());
    }
    bounds.sort_unstable();
    bounds.dedup();
    let stretches = bounds.windows(2).map(|ends| ends[0]..ends[1]);

    let readers = columns.iter().map(|&column| group.reader(column));
    let mut readers = readers.collect::<Result<Vec<_>>>()?;
    let (mut excluded, most_failing) = (Vec::new(), most_failing_rows(filter, group));
    'stretches: for stretch in stretches.filter(|stretch| stretch.len() <= most_failing) {
        let mut start = stretch.start;
        while start < stretch.end {
            let span =
                start..prepare(readers.iter_mut(), start..stretch.end.min(start + BATCH_ROWS))?;
            start = span.end;
            let arrays = readers.iter_mut().map(|reader| reader.read(Rows::Span(span.clone())));
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            if filter.predicate.evaluate(&arrays, span.len()).count_set_bits() > 0 {
                continue 'stretches;
            }
        }
        excluded.push(stretch);
    }
    Ok(excluded)
}

/// A longer stretch has a row that passes, and need not be read.
fn most_failing_rows(filter: &GuardingFilter, group: &RowGroup) -> usize {
    let nulls = match *filter.predicate.columns() {
        [column]
            if filter.is_not_null
                && let Origin::Leaf(leaf, _) = group.origins[column] =>
        {
            group.metadata().column(leaf).statistics().and_then(|own| own.null_count_opt())
        }
        _ => None,
    };
    nulls.map_or(usize::MAX, |nulls| nulls as usize)
}
