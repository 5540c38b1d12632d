//! Rules out row groups and pages by their statistics.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use bellows_plan::{Expr, ExprKind, Physical, Value, from_big_endian};
use parquet::basic::ColumnOrder;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::reader::ChunkReader;
use parquet::file::statistics::Statistics;

use crate::KeySet;
use crate::file::Region;
use crate::footer::Origin;
use crate::plain::{Conversion, Stored};

/// What a filter demands of a row, as far as statistics can tell.
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Column(usize, Demand),
}

pub enum Demand {
    Null,
    NotNull,
    /// That comparing the column with the value gives an order in this range.
    Compares(Value, std::ops::RangeInclusive<Ordering>),
    Keys(Arc<KeySet>),
}

/// What is known of some rows of a column.
#[derive(Default)]
struct Summary {
    bounds: Option<(Value, Value)>,
    has_no_nulls: bool,
    has_only_nulls: bool,
}

impl Condition {
    const ALWAYS: Self = Self::All(Vec::new());
    /// Deeper connectives are not looked into.
    const MAX_DEPTH: usize = 16;

    pub fn new(exprs: &[Expr], root: usize) -> Self {
        Self::of(exprs, root, Self::MAX_DEPTH)
    }

    fn of(exprs: &[Expr], root: usize, depth: usize) -> Self {
        use Ordering::*;
        let (ExprKind::Call(call), 1..) = (&exprs[root].kind, depth) else { return Self::ALWAYS };
        let each = || call.args.iter().map(|&arg| Self::of(exprs, arg, depth - 1)).collect();
        let compares =
            |column: usize, value: usize, orders| match (&exprs[column].kind, &exprs[value].kind) {
                (ExprKind::Column(index), ExprKind::Literal(value))
                    if exprs[column].data_type.is_flat() =>
                {
                    Self::Column(*index, Demand::Compares(value.clone(), orders))
                }
                _ => Self::ALWAYS,
            };
        let (low, high) = match (call.name.as_str(), call.args.first().map(|&arg| &exprs[arg].kind))
        {
            ("and", _) => return Self::All(each()),
            ("or", _) => return Self::Any(each()),
            ("is_null", Some(ExprKind::Column(column))) => {
                return Self::Column(*column, Demand::Null);
            }
            ("is_not_null", Some(ExprKind::Column(column))) => {
                return Self::Column(*column, Demand::NotNull);
            }
            ("in", Some(_)) => {
                let items = call.args[1..].iter();
                return Self::Any(
                    items.map(|&item| compares(call.args[0], item, Equal..=Equal)).collect(),
                );
            }
            ("equal", _) => (Equal, Equal),
            ("less", _) => (Less, Less),
            ("less_or_equal", _) => (Less, Equal),
            ("greater", _) => (Greater, Greater),
            ("greater_or_equal", _) => (Equal, Greater),
            _ => return Self::ALWAYS,
        };
        let &[left, right] = call.args.as_slice() else { return Self::ALWAYS };
        Self::All(vec![
            compares(left, right, low..=high),
            compares(right, left, high.reverse()..=low.reverse()),
        ])
    }

    fn may_hold(&self, summary: &impl Fn(usize) -> Summary) -> bool {
        match self {
            Self::All(all) => all.iter().all(|each| each.may_hold(summary)),
            Self::Any(any) => any.iter().any(|each| each.may_hold(summary)),
            Self::Column(column, demand) => demand.may_hold(&summary(*column)),
        }
    }

    /// Adds the columns whose values, and not just nulls, it makes demands of.
    fn compared_columns(&self, columns: &mut Vec<usize>) {
        match self {
            Self::All(each) | Self::Any(each) => {
                each.iter().for_each(|each| each.compared_columns(columns))
            }
            Self::Column(column, Demand::Compares(..) | Demand::Keys(_))
                if !columns.contains(column) =>
            {
                columns.push(*column);
            }
            Self::Column(..) => {}
        }
    }

    /// Whether the statistics of a whole row group allow it.
    pub fn may_hold_in(
        &self,
        footer: &ParquetMetaData,
        group: &RowGroupMetaData,
        origins: &[Origin],
    ) -> bool {
        self.may_hold(&|column| {
            let chunk = stored(footer, group, &origins[column]);
            chunk
                .map(|(chunk, conversion)| Summary::of_chunk(chunk, conversion))
                .unwrap_or_default()
        })
    }

    /// The rows of `group` that it may hold on, as ascending ranges, less those `excluded` already.
    pub fn candidates(
        &self,
        file: &Region,
        (footer, group): (&ParquetMetaData, &RowGroupMetaData),
        origins: &[Origin],
        mut excluded: Vec<Range<usize>>,
    ) -> Vec<Range<usize>> {
        let rows = group.num_rows() as usize;
        let mut columns = Vec::new();
        self.compared_columns(&mut columns);
        for column in columns {
            let Some((chunk, Some(conversion))) = stored(footer, group, &origins[column]) else {
                continue;
            };
            // An index that cannot be read rules nothing out.
            let Some((index, starts)) = page_index(file, chunk, rows) else { continue };
            for (page, bounds) in starts.windows(2).enumerate() {
                let of =
                    |other| (other == column).then(|| Summary::of_page(&index, page, conversion));
                if !self.may_hold(&|other| of(other).unwrap_or_default()) {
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

impl Demand {
    fn may_hold(&self, summary: &Summary) -> bool {
        let order = |a: &Value, b: &Value| match (a, b) {
            (Value::Integer(a), Value::Integer(b)) => Some(a.cmp(b)),
            (Value::Bytes(a), Value::Bytes(b)) => Some(a.cmp(b)),
            _ => None,
        };
        match (self, &summary.bounds) {
            (Self::Null, _) => !summary.has_no_nulls,
            _ if summary.has_only_nulls => false,
            (Self::Compares(value, orders), Some((min, max))) => {
                order(min, value).is_none_or(|least| least <= *orders.end())
                    && order(max, value).is_none_or(|greatest| greatest >= *orders.start())
            }
            (Self::Keys(keys), Some((Value::Integer(min), Value::Integer(max)))) => {
                keys.overlaps(*min, *max)
            }
            _ => true,
        }
    }
}

impl Summary {
    fn of_chunk(chunk: &ColumnChunkMetaData, conversion: Option<Conversion>) -> Self {
        let Some(statistics) = chunk.statistics() else { return Self::default() };
        let bounds = conversion.and_then(|conversion| match statistics {
            Statistics::Int32(own) => integer_bounds(own.min_opt()?, own.max_opt()?, conversion),
            Statistics::Int64(own) => integer_bounds(own.min_opt()?, own.max_opt()?, conversion),
            // Old writers ordered bytes as signed.
            _ if statistics.is_min_max_deprecated() => None,
            _ => byte_bounds(statistics.min_bytes_opt()?, statistics.max_bytes_opt()?, conversion),
        });
        let nulls = statistics.null_count_opt();
        Self {
            bounds,
            has_no_nulls: nulls == Some(0),
            has_only_nulls: nulls == Some(chunk.num_values() as u64),
        }
    }

    fn of_page(index: &ColumnIndexMetaData, page: usize, conversion: Conversion) -> Self {
        use ColumnIndexMetaData::*;
        let bounds = || match index {
            INT32(own) => integer_bounds(own.min_value(page)?, own.max_value(page)?, conversion),
            INT64(own) => integer_bounds(own.min_value(page)?, own.max_value(page)?, conversion),
            BYTE_ARRAY(own) | FIXED_LEN_BYTE_ARRAY(own) => {
                byte_bounds(own.min_value(page)?, own.max_value(page)?, conversion)
            }
            _ => None,
        };
        Self { bounds: bounds(), has_no_nulls: false, has_only_nulls: index.is_null_page(page) }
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
