//! Finds a scan's columns in a file, and decides whether the file can be read natively.
//!
//! The decision is of the whole file, so that all its splits agree on which has each row group.

use bellows_plan::{DataType, FileSplit, ParquetScan, ScanColumn, Value};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use crate::plain::{Conversion, Stored};
use crate::{Result, ScanError};

/// Where one of a scan's output columns comes from.
#[derive(Clone)]
pub enum Origin {
    Leaf(usize, Conversion),
    /// A partition value, or the null of a column that the file lacks.
    Constant(Value),
}

pub fn origins(
    footer: &ParquetMetaData,
    scan: &ParquetScan,
    split: &FileSplit,
) -> Result<Vec<Origin>> {
    if footer.row_groups().iter().any(|group| u32::try_from(group.num_rows()).is_err()) {
        return Err(ScanError::Unsupported("a row group's number of rows is out of range".into()));
    }
    let stored = scan.columns.iter().map(|column| {
        origin(footer, scan, column)
            .map_err(|problem| ScanError::Unsupported(format!("column {} {problem}", column.name)))
    });
    stored.chain(split.partition_values.iter().cloned().map(Origin::Constant).map(Ok)).collect()
}

fn origin(
    footer: &ParquetMetaData,
    scan: &ParquetScan,
    wanted: &ScanColumn,
) -> std::result::Result<Origin, String> {
    let schema = footer.file_metadata().schema_descr();
    let fold = |name: &str| if scan.case_sensitive { name.to_owned() } else { name.to_lowercase() };
    let name = fold(&wanted.name);
    let fields = schema.root_schema().get_fields().iter().enumerate();
    let mut named = fields.filter(|(_, field)| fold(field.name()) == name);
    let root = match (named.next(), named.next()) {
        (None, _) => return Ok(Origin::Constant(Value::Null)),
        (Some((root, field)), None) if field.is_primitive() => root,
        _ => return Err("is nested, or is there twice".into()),
    };
    let leaf = (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == root);
    let leaf = leaf.ok_or("has no values")?;
    let column = schema.column(leaf);
    let conversion =
        Conversion::new(&column, &wanted.data_type).filter(|_| column.max_rep_level() == 0);
    let conversion = conversion.ok_or_else(|| {
        format!("is stored as {}, not as {}", column.physical_type(), wanted.data_type)
    })?;
    if may_need_rebasing(footer, scan, &wanted.data_type, conversion.stored) {
        return Err("may be in the hybrid Julian calendar".into());
    }
    match footer.row_groups().iter().all(|group| is_readable(group.column(leaf))) {
        true => Ok(Origin::Leaf(leaf, conversion)),
        false => Err("has an encoding, codec or layout that is not read natively".into()),
    }
}

#[expect(deprecated, reason = "writers list BIT_PACKED for levels that take no bits")]
fn is_readable(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::*;
    let data = chunk.data_page_offset();
    chunk
        .encodings()
        .all(|each| matches!(each, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED))
        && chunk.compression() != Compression::LZO
        && chunk.file_path().is_none()
        && (data >= 0 && chunk.compressed_size() >= 0)
        && chunk.dictionary_page_offset().is_none_or(|dictionary| (1..data).contains(&dictionary))
}

/// Spark goes by the footer's word on who wrote the file, and without that by a setting.
fn may_need_rebasing(
    footer: &ParquetMetaData,
    scan: &ParquetScan,
    data_type: &DataType,
    stored: Stored,
) -> bool {
    let (since, legacy_key, option) = match (data_type, stored) {
        (_, Stored::Int96) => ("3.1.0", "org.apache.spark.legacyINT96", "int96RebaseMode"),
        (DataType::Date | DataType::Timestamp, _) => {
            ("3.0.0", "org.apache.spark.legacyDateTime", "datetimeRebaseMode")
        }
        _ => return false,
    };
    let entries = footer.file_metadata().key_value_metadata().map_or(&[][..], Vec::as_slice);
    let entry = |key: &str| entries.iter().find(|entry| entry.key == key);
    match entry("org.apache.spark.version").and_then(|entry| entry.value.as_deref()) {
        Some(version) => version < since || entry(legacy_key).is_some(),
        None => scan.options.get(option).is_some_and(|mode| mode != "CORRECTED"),
    }
}

/// Whether the split holds the row group's midpoint.
pub fn belongs_to(group: &RowGroupMetaData, split: &FileSplit) -> bool {
    let start = group.columns().first().map_or(0, |first| {
        let data = first.data_page_offset();
        first.dictionary_page_offset().filter(|offset| (1..data).contains(offset)).unwrap_or(data)
    });
    let middle = start.saturating_add(group.compressed_size() / 2) as u64;
    middle >= split.start && middle - split.start < split.length
}
