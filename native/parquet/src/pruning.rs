//! Rules out row groups and pages by their statistics.

use std::ops::Range;

use bellows_plan::{Physical, Value, from_big_endian};
use bellows_scan::{ColumnSummary, StatisticsFilter};
use parquet::basic::ColumnOrder;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::reader::ChunkReader;
use parquet::file::statistics::Statistics;

use crate::file::Region;
use crate::footer::Origin;
use crate::plain::{Conversion, Stored};

/// Whether the statistics of a whole row group allow a row to pass.
pub fn may_hold_in(
    filter: &StatisticsFilter,
    footer: &ParquetMetaData,
    group: &RowGroupMetaData,
    origins: &[Origin],
) -> bool {
    filter.may_hold(&|column| {
        let chunk = stored(footer, group, &origins[column]);
        chunk.map(|(chunk, conversion)| chunk_summary(chunk, conversion)).unwrap_or_default()
    })
}

/// The rows of `group` that may pass the filter, as ascending ranges, less those `excluded` already.
pub fn candidates(
    filter: &StatisticsFilter,
    file: &Region,
    (footer, group): (&ParquetMetaData, &RowGroupMetaData),
    origins: &[Origin],
    mut excluded: Vec<Range<usize>>,
) -> Vec<Range<usize>> {
    let rows = group.num_rows() as usize;
    let mut columns = Vec::new();
    filter.compared_columns(&mut columns);
    for column in columns {
        let Some((chunk, Some(conversion))) = stored(footer, group, &origins[column]) else {
            continue;
        };
        // An index that cannot be read rules nothing out.
        let Some((index, starts)) = page_index(file, chunk, rows) else { continue };
        for (page, bounds) in starts.windows(2).enumerate() {
            let of = |other| (other == column).then(|| page_summary(&index, page, conversion));
            if !filter.may_hold(&|other| of(other).unwrap_or_default()) {
                excluded.push(bounds[0]..bounds[1]);
            }
        }
    }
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

/// A flat column's chunk, and how to read its bounds if the writer ordered them as we do.
fn stored<'a>(
    footer: &ParquetMetaData,
    group: &'a RowGroupMetaData,
    origin: &Origin,
) -> Option<(&'a ColumnChunkMetaData, Option<Conversion>)> {
    let &Origin::Leaf(leaf, conversion) = origin else { return None };
    let order = footer.file_metadata().column_order(leaf);
    let is_ordered = matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_));
    Some((group.column(leaf), Some(conversion).filter(|_| is_ordered)))
}

fn read(file: &Region, range: Range<u64>) -> Option<bytes::Bytes> {
    file.until(range.end).get_bytes(range.start, range.count()).ok()
}

/// The first row of each of a chunk's pages, followed by the number of rows.
pub fn page_starts(file: &Region, chunk: &ColumnChunkMetaData, rows: usize) -> Option<Vec<usize>> {
    let offsets = decode_offset_index(&read(file, chunk.offset_index_range()?)?).ok()?;
    let starts = offsets.page_locations().iter().map(|page| page.first_row_index as usize);
    Some(starts.chain([rows]).collect::<Vec<_>>()).filter(|starts| starts.is_sorted())
}

/// A chunk's column index, and its [`page_starts`].
fn page_index(
    file: &Region,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Option<(ColumnIndexMetaData, Vec<usize>)> {
    let index = read(file, chunk.column_index_range()?)?;
    let index = decode_column_index(&index, chunk.column_type()).ok()?;
    let starts = page_starts(file, chunk, rows)?;
    (starts.len() as u64 == index.num_pages() + 1).then_some((index, starts))
}

fn chunk_summary(chunk: &ColumnChunkMetaData, conversion: Option<Conversion>) -> ColumnSummary {
    let Some(statistics) = chunk.statistics() else { return ColumnSummary::default() };
    let bounds = conversion.and_then(|conversion| match statistics {
        Statistics::Int32(own) => integer_bounds(own.min_opt()?, own.max_opt()?, conversion),
        Statistics::Int64(own) => integer_bounds(own.min_opt()?, own.max_opt()?, conversion),
        // Old writers ordered bytes as signed.
        _ if statistics.is_min_max_deprecated() => None,
        _ => byte_bounds(statistics.min_bytes_opt()?, statistics.max_bytes_opt()?, conversion),
    });
    let nulls = statistics.null_count_opt();
    ColumnSummary {
        bounds,
        has_no_nulls: nulls == Some(0),
        has_only_nulls: nulls == Some(chunk.num_values() as u64),
    }
}

fn page_summary(index: &ColumnIndexMetaData, page: usize, conversion: Conversion) -> ColumnSummary {
    use ColumnIndexMetaData::*;
    let bounds = || match index {
        INT32(own) => integer_bounds(own.min_value(page)?, own.max_value(page)?, conversion),
        INT64(own) => integer_bounds(own.min_value(page)?, own.max_value(page)?, conversion),
        BYTE_ARRAY(own) | FIXED_LEN_BYTE_ARRAY(own) => {
            byte_bounds(own.min_value(page)?, own.max_value(page)?, conversion)
        }
        _ => None,
    };
    ColumnSummary {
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
    let factor = if conversion.stored == Stored::Millis { 1000 } else { 1 };
    let value = |value: &T| Value::Integer((*value).into() * factor);
    // Narrower targets wrap what does not fit, and the bounds of unsigned values are read as signed.
    let wraps = matches!(conversion.target, Physical::I8 | Physical::I16)
        || matches!(conversion.stored, Stored::Unsigned32 | Stored::Unsigned64);
    (!wraps).then(|| (value(min), value(max)))
}

fn byte_bounds(min: &[u8], max: &[u8], conversion: Conversion) -> Option<(Value, Value)> {
    match conversion.stored {
        Stored::Strings => Some((Value::Bytes(min.into()), Value::Bytes(max.into()))),
        Stored::BigEndian(width) if min.len() == width && max.len() == width => {
            Some((Value::Integer(from_big_endian(min)), Value::Integer(from_big_endian(max))))
        }
        _ => None,
    }
}
