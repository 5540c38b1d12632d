//! Finds a scan's columns in a file, and decides whether the file can be read natively.
//!
//! The decision is of the whole file, so that all its splits agree on which has each row group.

use bellows_plan::{DataType, FileSplit, Scan, ScanColumn, Value};
use parquet::basic::{Compression, Encoding};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FooterTail, ParquetMetaData, ParquetMetaDataOptions,
    ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;

use crate::file::Region;
use crate::plain::{Conversion, Stored};
use crate::schema::{Content, Matcher, Shape};
use crate::{Result, ScanError, format_error, limits};

/// Where one of a scan's output columns comes from.
#[derive(Clone)]
pub enum Origin {
    Leaf(usize, Conversion),
    Assembled(Shape),
    /// A partition value, or the default of a column that the file lacks.
    Constant(Value),
    RowIndex,
}

impl Origin {
    /// The file's columns that it reads.
    pub fn leaves(&self) -> Vec<usize> {
        match self {
            Self::Leaf(leaf, _) => vec![*leaf],
            Self::Assembled(shape) => shape.leaves().into_iter().map(|(leaf, ..)| leaf).collect(),
            Self::Constant(_) | Self::RowIndex => Vec::new(),
        }
    }
}

/// The footer, and its length with the trailer.
pub fn read(file: &Region) -> Result<(ParquetMetaData, u64)> {
    let before = |end: u64, bytes: usize| {
        let start = end
            .checked_sub(bytes as u64)
            .ok_or(ScanError::Corrupt("the file is shorter than its footer"))?;
        file.get_bytes(start, bytes).map_err(format_error)
    };
    let tail = FooterTail::try_from(&before(file.len(), FOOTER_SIZE)?[..]).map_err(format_error)?;
    if tail.is_encrypted_footer() {
        return Err(ScanError::Unsupported("the footer is encrypted".into()));
    }
    let bytes = before(file.len() - FOOTER_SIZE as u64, tail.metadata_length())?;
    if !limits::has_shallow_schema(&bytes) {
        let most = limits::MAX_SCHEMA_DEPTH;
        return Err(ScanError::Unsupported(format!(
            "the schema is malformed, or over {most} levels deep"
        )));
    }
    // Given a schema, the crate reads no other from the footer.
    let options = ParquetMetaDataOptions::new()
        .with_schema(ParquetMetaDataReader::decode_schema(&bytes).map_err(format_error)?);
    let footer = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))
        .map_err(format_error)?;
    Ok((footer, (bytes.len() + FOOTER_SIZE) as u64))
}

pub fn origins(footer: &ParquetMetaData, scan: &Scan, split: &FileSplit) -> Result<Vec<Origin>> {
    if footer.row_groups().iter().any(|group| u32::try_from(group.num_rows()).is_err()) {
        return Err(ScanError::Unsupported("a row group's number of rows is out of range".into()));
    }
    let matcher = Matcher::new(footer.file_metadata().schema_descr(), scan.case_sensitive);
    let stored = scan.columns.iter().map(|column| {
        origin(footer, &matcher, scan, column)
            .map_err(|problem| ScanError::Unsupported(format!("column {} {problem}", column.name)))
    });
    stored.chain(split.partition_values.iter().cloned().map(Origin::Constant).map(Ok)).collect()
}

fn origin(
    footer: &ParquetMetaData,
    matcher: &Matcher,
    scan: &Scan,
    wanted: &ScanColumn,
) -> std::result::Result<Origin, String> {
    let shape = match (matcher.column(wanted)?, wanted.is_row_index) {
        (None, true) => return Ok(Origin::RowIndex),
        (None, false) => return Ok(Origin::Constant(wanted.default.clone())),
        (Some(_), true) => return Err("has the name that Spark gives the row index".into()),
        (Some(shape), false) => shape,
    };
    let chunks = |leaf| footer.row_groups().iter().map(move |group| group.column(leaf));
    for (leaf, conversion, data_type) in shape.leaves() {
        if may_need_rebasing(footer, scan, data_type, conversion.stored)
            && !chunks(leaf).all(is_modern)
        {
            return Err("may be in the hybrid Julian calendar".into());
        } else if !chunks(leaf).all(is_readable) {
            return Err("has a codec or layout that is not read natively".into());
        }
    }
    Ok(match shape.content {
        Content::Leaf(leaf, conversion) if chunks(leaf).all(has_random_access) => {
            Origin::Leaf(leaf, conversion)
        }
        _ => Origin::Assembled(shape),
    })
}

/// Whether its least value is from 1970 on. The calendars agree from 1900.
fn is_modern(chunk: &ColumnChunkMetaData) -> bool {
    match chunk.statistics() {
        Some(Statistics::Int32(days)) => days.min_opt().is_some_and(|&least| least >= 0),
        Some(Statistics::Int64(times)) => times.min_opt().is_some_and(|&least| least >= 0),
        _ => false,
    }
}

/// Delta encodings can only be decoded in order.
fn has_random_access(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::*;
    !chunk.encodings().any(|each| {
        matches!(each, DELTA_BINARY_PACKED | DELTA_LENGTH_BYTE_ARRAY | DELTA_BYTE_ARRAY)
    })
}

/// Writers list `BIT_PACKED` for levels that are not stored at all. A repeated column stores both kinds,
/// so there the entry means the long-deprecated encoding itself.
#[expect(deprecated, reason = "writers still list BIT_PACKED")]
fn has_known_encodings(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::*;
    chunk.encodings().all(|each| match each {
        BIT_PACKED => chunk.column_descr().max_rep_level() == 0,
        PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BYTE_STREAM_SPLIT => true,
        _ => matches!(each, DELTA_BINARY_PACKED | DELTA_LENGTH_BYTE_ARRAY | DELTA_BYTE_ARRAY),
    })
}

fn is_readable(chunk: &ColumnChunkMetaData) -> bool {
    let data = chunk.data_page_offset();
    chunk.compression() != Compression::LZO
        && has_known_encodings(chunk)
        && chunk.file_path().is_none()
        && (data >= 0 && chunk.compressed_size() >= 0)
        && chunk.dictionary_page_offset().is_none_or(|dictionary| (1..data).contains(&dictionary))
}

/// Spark goes by the footer's word on who wrote the file, and without that by a setting.
fn may_need_rebasing(
    footer: &ParquetMetaData,
    scan: &Scan,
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
