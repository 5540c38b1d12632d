//! Reads whole rows of one column chunk as levels and values. Encodings other than plain and
//! dictionary go through the `parquet` crate's decoders.

use arrow_array::ArrayRef;
use bellows_batch::pack_bits;
use parquet::basic::Encoding;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{AsBytes, DataType};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::checked_pages::CheckedPages;
use crate::file::Region;
use crate::footer::has_random_access;
use crate::leaf_window::ENTRY_BYTES;
use crate::level_pages::LevelPages;
use crate::plain::Conversion;
use crate::{Result, ScanError};

/// One entry for each value, null and empty list.
#[derive(Default)]
pub struct Levels {
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
}

/// The crate's decoders copy every value, so their size is looked at after this many rows.
const STEP_ROWS: usize = 64;

pub const FEWER_ROWS: ScanError = ScanError::Corrupt("a column has fewer rows than its row group");

pub enum LevelReader {
    Own(Box<LevelPages>),
    Decoders(Box<ColumnReader>, Conversion),
}

/// Writers list bit packing for unused levels, but in a repeated column none is unused.
#[expect(deprecated, reason = "writers still list BIT_PACKED")]
fn has_bit_packed_levels(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_descr().max_rep_level() > 0
        && chunk.encodings().any(|each| each == Encoding::BIT_PACKED)
}

impl LevelReader {
    pub fn new(
        file: &Region,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        conversion: Conversion,
    ) -> Result<Self> {
        let pages = file.pages(chunk, rows)?;
        Ok(if has_random_access(chunk) && !has_bit_packed_levels(chunk) {
            Self::Own(LevelPages::new(pages, chunk, conversion).into())
        } else {
            let reader = get_column_reader(
                chunk.column_descr_ptr(),
                Box::new(CheckedPages::new(pages, chunk)),
            );
            Self::Decoders(reader.into(), conversion)
        })
    }

    /// Skips some rows, and gives the next ones' levels, their values that are not null, and their number.
    /// That is less than `rows` if the first have taken about `bytes`.
    pub fn read(
        &mut self,
        skipped: usize,
        rows: usize,
        bytes: usize,
    ) -> Result<(Levels, ArrayRef, usize)> {
        let (reader, conversion) = match self {
            Self::Own(pages) => return pages.read(skipped, rows, bytes / ENTRY_BYTES),
            Self::Decoders(reader, conversion) => (reader, conversion),
        };
        let (mut levels, mut plain) = (Levels::default(), Vec::new());
        let mut run = Run { skipped, rows, bytes, levels: &mut levels, plain: &mut plain };
        let count = match &mut **reader {
            ColumnReader::BoolColumnReader(reader) => {
                let count = run.read(reader, |&value, out| out.push(value.into()))?;
                *run.plain = pack_bits(run.plain).values().into();
                count
            }
            ColumnReader::Int32ColumnReader(reader) => run.read(reader, put)?,
            ColumnReader::Int64ColumnReader(reader) => run.read(reader, put)?,
            ColumnReader::Int96ColumnReader(reader) => run.read(reader, put)?,
            ColumnReader::FloatColumnReader(reader) => run.read(reader, put)?,
            ColumnReader::DoubleColumnReader(reader) => run.read(reader, put)?,
            ColumnReader::FixedLenByteArrayColumnReader(reader) => run.read(reader, put)?,
            ColumnReader::ByteArrayColumnReader(reader) => run.read(reader, |value, out| {
                put(&(value.len() as u32), out);
                put(value, out);
            })?,
        };
        let rows = run.rows;
        Ok((levels, conversion.decode(plain.into(), count)?, rows))
    }
}

fn put(value: &impl AsBytes, out: &mut Vec<u8>) {
    out.extend_from_slice(value.as_bytes());
}

struct Run<'a> {
    skipped: usize,
    /// How many are wanted, and afterwards how many were read.
    rows: usize,
    bytes: usize,
    levels: &'a mut Levels,
    /// The values in the plain encoding.
    plain: &'a mut Vec<u8>,
}

impl Run<'_> {
    /// Returns the number of values.
    fn read<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        put: impl Fn(&T::T, &mut Vec<u8>),
    ) -> Result<usize> {
        let (Levels { definitions, repetitions }, mut values) = (&mut *self.levels, Vec::new());
        if reader.skip_records(self.skipped)? != self.skipped {
            return Err(FEWER_ROWS);
        }
        let (mut rows, mut entries, mut count) = (0, 0, 0);
        while rows < self.rows
            && (rows == 0 || self.plain.len() + ENTRY_BYTES * entries <= self.bytes)
        {
            let step = (rows / 2).clamp(1, STEP_ROWS).min(self.rows - rows);
            let (read, _, levels) =
                reader.read_records(step, Some(definitions), Some(repetitions), &mut values)?;
            if read != step {
                return Err(FEWER_ROWS);
            }
            (rows, entries, count) = (rows + step, entries + levels, count + values.len());
            values.drain(..).for_each(|value| put(&value, self.plain));
        }
        // A level that can only be zero is not stored.
        definitions.resize(entries, 0);
        repetitions.resize(entries, 0);
        self.rows = rows;
        Ok(count)
    }
}
