//! Reads Iceberg's position delete files, each of whose rows is a data file's path and the index of
//! a deleted row in that file.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::ops::Range;

use arrow_array::cast::AsArray;
use bellows_plan::{PositionDeletes, Value};
use bellows_scan::{ColumnCondition, DeletedRows, Result, Scan, ScanError, StatisticsFilter};
use bellows_vector::values;

use crate::equality_deletes::OpenFile;

/// Adds to `deleted` the listed rows of the data file at `path`. Rows outside `rows` may be left
/// out: delete files are sorted, so a split of a large file skips most of their pages.
pub fn add_listed(
    deletes: &PositionDeletes,
    (path, rows): (&str, Range<u64>),
    open: OpenFile,
    deleted: &mut DeletedRows,
) -> Result<()> {
    let mut scan = Scan::unfiltered(deletes.columns.clone());
    let bound = |row: u64, accepted| {
        let condition = ColumnCondition::Comparison(Value::Integer(row.into()), accepted);
        StatisticsFilter::Column(1, condition)
    };
    scan.statistics_filter = StatisticsFilter::And(vec![
        bound(rows.start, Equal..=Greater),
        bound(rows.end, Less..=Less),
    ]);
    for file in &deletes.files {
        let mut reader = open(&scan, file, file.host_index)?;
        while let Some(batch) = reader.next_batch(&mut scan)? {
            let [paths, positions] = &batch.columns[..] else { continue };
            let is_null = paths.null_count() + positions.null_count() > 0;
            let (paths, positions) = (paths.as_binary_view(), values::<i64>(positions));
            if is_null || positions.iter().any(|&position| position < 0) {
                return Err(ScanError::Corrupt("a position delete is null or negative"));
            }
            // Equal paths come from one dictionary entry, so they have equal views.
            let mut start = 0;
            for run in paths.views().chunk_by(|a, b| a == b) {
                if paths.value(start) == path.as_bytes() {
                    deleted.delete_all(&positions[start..start + run.len()]);
                }
                start += run.len();
            }
        }
    }
    Ok(())
}
