//! Rules out row groups and pages by their statistics.

use std::ops::Range;

use bellows_plan::{PhysicalType, Value, from_big_endian};
use bellows_scan::{ColumnStatistics, StatisticsFilter};
use parquet::basic::ColumnOrder;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::reader::ChunkReader;
use parquet::file::statistics::Statistics;

use crate::file::FileRegion;
use crate::footer::ColumnSource;
use crate::plain::{Conversion, StoredType};

/// Whether the row group's statistics allow any of its rows to pass `filter`.
pub fn row_group_may_match(
    filter: &StatisticsFilter,
    footer: &ParquetMetaData,
    group: &RowGroupMetaData,
    sources: &[ColumnSource],
) -> bool {
    filter.may_match(&|column| {
        let chunk = flat_chunk(footer, group, &sources[column]);
        chunk.map(|(chunk, conversion)| chunk_statistics(chunk, conversion)).unwrap_or_default()
    })
}

/// Returns the rows of `group` that may pass `filter` according to the page indexes, as ascending
/// ranges. The rows in `excluded` are left out too.
pub fn candidate_ranges(
    filter: &StatisticsFilter,
    file: &FileRegion,
    (footer, group): (&ParquetMetaData, &RowGroupMetaData),
    sources: &[ColumnSource],
    mut excluded: Vec<Range<usize>>,
) -> Vec<Range<usize>> {
    let rows = group.num_rows() as usize;
    let mut columns = Vec::new();
    filter.compared_columns(&mut columns);
    for column in columns {
        let Some((chunk, Some(conversion))) = flat_chunk(footer, group, &sources[column]) else {
            continue;
        };
        // A page index that is missing or unreadable rules nothing out.
        let Some((index, starts)) = page_index(file, chunk, rows) else { continue };
        for (page, bounds) in starts.windows(2).enumerate() {
            let statistics_of =
                |other| (other == column).then(|| page_statistics(&index, page, conversion));
            if !filter.may_match(&|other| statistics_of(other).unwrap_or_default()) {
                excluded.push(bounds[0]..bounds[1]);
            }
        }
    }
    // The result is the gaps between the excluded ranges. This empty range ends the last gap.
    excluded.push(rows..rows);
    excluded.sort_by_key(|range| range.start);
    let mut next = 0;
    let gaps = excluded.into_iter().map(|range| {
        let gap = next..range.start;
        next = next.max(range.end);
        gap
    });
    gaps.filter(|gap| !gap.is_empty()).collect()
}

/// Returns the chunk of a flat column, and the conversion that decodes its minimum and maximum. The
/// conversion is `None` unless the writer used the type's own sort order, which is the order that
/// the filter assumes.
fn flat_chunk<'a>(
    footer: &ParquetMetaData,
    group: &'a RowGroupMetaData,
    source: &ColumnSource,
) -> Option<(&'a ColumnChunkMetaData, Option<Conversion>)> {
    let &ColumnSource::Flat(leaf, conversion) = source else { return None };
    let order = footer.file_metadata().column_order(leaf);
    let is_ordered = matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_));
    Some((group.column(leaf), Some(conversion).filter(|_| is_ordered)))
}

fn read_range(file: &FileRegion, range: Range<u64>) -> Option<bytes::Bytes> {
    file.until(range.end).get_bytes(range.start, range.count()).ok()
}

/// Returns the first row of each of a chunk's pages, followed by `rows`. Returns `None` if the
/// chunk has no valid offset index.
pub fn page_starts(
    file: &FileRegion,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Option<Vec<usize>> {
    let offsets = decode_offset_index(&read_range(file, chunk.offset_index_range()?)?).ok()?;
    let starts = offsets.page_locations().iter().map(|page| page.first_row_index as usize);
    Some(starts.chain([rows]).collect::<Vec<_>>())
        .filter(|starts| starts[0] == 0 && starts.is_sorted())
}

/// Returns a chunk's column index, which holds the statistics of each page, and its
/// [`page_starts`].
fn page_index(
    file: &FileRegion,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Option<(ColumnIndexMetaData, Vec<usize>)> {
    let index = read_range(file, chunk.column_index_range()?)?;
    let index = decode_column_index(&index, chunk.column_type()).ok()?;
    let starts = page_starts(file, chunk, rows)?;
    (starts.len() as u64 == index.num_pages() + 1).then_some((index, starts))
}

fn chunk_statistics(
    chunk: &ColumnChunkMetaData,
    conversion: Option<Conversion>,
) -> ColumnStatistics {
    let Some(statistics) = chunk.statistics() else { return ColumnStatistics::default() };
    let bounds = conversion.and_then(|conversion| match statistics {
        Statistics::Int32(typed) => integer_bounds(typed.min_opt()?, typed.max_opt()?, conversion),
        Statistics::Int64(typed) => integer_bounds(typed.min_opt()?, typed.max_opt()?, conversion),
        // The deprecated minimum and maximum come from old writers, which compared bytes as signed.
        _ if statistics.is_min_max_deprecated() => None,
        _ => byte_bounds(statistics.min_bytes_opt()?, statistics.max_bytes_opt()?, conversion),
    });
    let nulls = statistics.null_count_opt();
    ColumnStatistics {
        bounds,
        has_no_nulls: nulls == Some(0),
        has_only_nulls: nulls == Some(chunk.num_values() as u64),
    }
}

fn page_statistics(
    index: &ColumnIndexMetaData,
    page: usize,
    conversion: Conversion,
) -> ColumnStatistics {
    use ColumnIndexMetaData::*;
    let bounds = || match index {
        INT32(typed) => integer_bounds(typed.min_value(page)?, typed.max_value(page)?, conversion),
        INT64(typed) => integer_bounds(typed.min_value(page)?, typed.max_value(page)?, conversion),
        BYTE_ARRAY(typed) | FIXED_LEN_BYTE_ARRAY(typed) => {
            byte_bounds(typed.min_value(page)?, typed.max_value(page)?, conversion)
        }
        _ => None,
    };
    ColumnStatistics {
        bounds: bounds(),
        has_no_nulls: false,
        has_only_nulls: index.is_null_page(page),
    }
}

fn integer_bounds<T: Copy + Into<i128>>(
    min: &T,
    max: &T,
    conversion: Conversion,
) -> Option<(Value, Value)> {
    let value = |value: &T| (*value).into().checked_mul(conversion.factor).map(Value::Integer);
    // Two cases make the bounds unusable. A narrower target type wraps the values that do not fit,
    // and the bounds of an unsigned column are read as signed.
    let is_unusable = matches!(conversion.target, PhysicalType::I8 | PhysicalType::I16)
        || matches!(conversion.stored, StoredType::Unsigned32 | StoredType::Unsigned64);
    value(min).zip(value(max)).filter(|_| !is_unusable)
}

fn byte_bounds(min: &[u8], max: &[u8], conversion: Conversion) -> Option<(Value, Value)> {
    match conversion.stored {
        StoredType::ByteArray => Some((Value::Bytes(min.into()), Value::Bytes(max.into()))),
        StoredType::FixedDecimal(width) if min.len() == width && max.len() == width => {
            integer_bounds(&from_big_endian(min), &from_big_endian(max), conversion)
        }
        _ => None,
    }
}
