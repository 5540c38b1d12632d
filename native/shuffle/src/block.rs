//! Encodes and decodes column blocks. A block carries no schema, and is only read by the
//! application run that wrote it.
//!
//! A block is a 32-bit [`BlockHeader`] followed by its columns. A column starts with a tag byte. If the
//! tag has [`HAS_NULLS`], the column ends with a validity bitmap.
//!
//! - Integers and strings are encoded by [`integers`] and [`strings`], which own the rest of the tag.
//!   Their headers are short, so that a block of one row is as small as Spark's row.
//! - A 128-bit decimal is two sequences of integers, for the low and the high words.
//! - Booleans are a bitmap, and floating-point numbers are stored unchanged.
//!
//! Any column may be stored [compressed](compression) instead.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, NullBufferBuilder};
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::{Batch, Native, StringArena, primitive, values};

use crate::cursor::{CorruptBlock, take_bytes};
use crate::strings::{self, StringReader};
use crate::{compression, integers};

const HAS_NULLS: u8 = 0x80;

/// The low bits of a header, which hold the row count. The plugin's `ColumnBlocks` reads them too.
const ROW_COUNT_BITS: u32 = 20;
/// The number of values that [`BlockHeader::partition_tag`] can have.
pub const PARTITION_TAGS: usize = 1 << (32 - ROW_COUNT_BITS);

pub struct BlockHeader {
    pub rows: usize,
    /// In a shuffle, the block's partition modulo [`PARTITION_TAGS`]. Otherwise zero.
    pub partition_tag: usize,
}

impl BlockHeader {
    pub fn of(block: &[u8]) -> Result<Self, CorruptBlock> {
        let word = u32::from_le_bytes(*block.first_chunk().ok_or(CorruptBlock)?) as usize;
        Ok(Self { rows: word % (1 << ROW_COUNT_BITS), partition_tag: word >> ROW_COUNT_BITS })
    }
}

/// Starts a block of `rows` rows. Call [`encode`] to append each column.
pub fn new_block(rows: usize) -> Vec<u8> {
    new_shuffle_block(rows, 0)
}

/// Like [`new_block`], for rows that go to one partition of a shuffle.
pub fn new_shuffle_block(rows: usize, partition: usize) -> Vec<u8> {
    (((partition % PARTITION_TAGS) << ROW_COUNT_BITS | rows) as u32).to_le_bytes().into()
}

/// Appends one column to a block.
pub fn encode(array: &ArrayRef, physical: PhysicalType, block: &mut Vec<u8>) {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let tag_offset = block.len();
    match physical {
        PhysicalType::Bool => {
            block.push(0);
            put_bits(array.as_boolean().values(), block);
        }
        PhysicalType::I8 => put_integers(array, |value: i8| value.into(), block),
        PhysicalType::I16 => put_integers(array, |value: i16| value.into(), block),
        PhysicalType::I32 => put_integers(array, |value: i32| value.into(), block),
        PhysicalType::I64 => put_integers(array, |value: i64| value, block),
        PhysicalType::I128 => {
            put_integers(array, |value: i128| value as i64, block);
            // The high word is XORed with the sign of the low word. That gives zero for every value
            // that fits in 64 bits, and a column of zeros takes no space beyond its header.
            put_integers(array, |value: i128| (value >> 64) as i64 ^ (value as i64 >> 63), block);
        }
        PhysicalType::F32 => put_unchanged(bytemuck::cast_slice(values::<f32>(array)), block),
        PhysicalType::F64 => put_unchanged(bytemuck::cast_slice(values::<f64>(array)), block),
        PhysicalType::Bytes => strings::put(array.as_binary_view(), block),
    }
    if let Some(nulls) = nulls {
        block[tag_offset] |= HAS_NULLS;
        put_bits(nulls.inner(), block);
    }
}

fn put_bits(bits: &BooleanBuffer, block: &mut Vec<u8>) {
    block.extend_from_slice(&bits.sliced()[..bits.len().div_ceil(8)]);
}

fn put_unchanged(bytes: &[u8], block: &mut Vec<u8>) {
    block.push(0);
    block.extend_from_slice(bytes);
}

fn put_integers<T: Native>(array: &ArrayRef, to_word: impl Fn(T) -> i64, block: &mut Vec<u8>) {
    let mut words: Vec<i64> = values::<T>(array).iter().map(|&value| to_word(value)).collect();
    // A null may hold any value. Repeating its neighbour's neither widens the range nor ends a run.
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        let first = nulls.valid_indices().next().map_or(0, |row| words[row]);
        for row in (!nulls.inner()).set_indices() {
            words[row] = if row == 0 { first } else { words[row - 1] };
        }
    }
    integers::put(&mut words, block);
}

/// The size that a batch's rows would have as `UnsafeRow`s. The size thresholds of Spark's planner
/// are set in those terms.
pub fn unsafe_row_bytes(batch: &Batch, types: &[DataType]) -> usize {
    let variable_length_bytes =
        |(array, data_type): (&ArrayRef, &DataType)| match data_type.physical() {
            PhysicalType::I128 => 16 * batch.rows,
            PhysicalType::Bytes => {
                let lengths = array.as_binary_view().lengths().enumerate();
                let non_null = lengths.filter(|(row, _)| array.is_valid(*row));
                non_null.map(|(_, length)| (length as usize).next_multiple_of(8)).sum()
            }
            _ => 0,
        };
    // The words of the null bitmap, and one word for each field.
    let fixed_bytes_per_row = 8 * (types.len().div_ceil(64) + types.len());
    fixed_bytes_per_row * batch.rows
        + batch.columns.iter().zip(types).map(variable_length_bytes).sum::<usize>()
}

/// Decodes blocks, and concatenates their rows into one batch.
pub struct BlockReader {
    columns: Vec<ColumnBuilder>,
    rows: usize,
    bytes: usize,
    /// A buffer for one compressed column at a time.
    decompressed: Vec<u8>,
}

/// Accumulates one column across blocks. The physical layout decides which fields are used.
struct ColumnBuilder {
    physical: PhysicalType,
    nulls: NullBufferBuilder,
    /// Boolean values.
    bits: BooleanBufferBuilder,
    /// Integers, the low words of 128-bit decimals, or the bits of floating-point numbers.
    words: Vec<i64>,
    /// The high words of 128-bit decimals, XORed with the sign of the low word.
    high_words: Vec<i64>,
    strings: StringReader,
}

impl BlockReader {
    pub fn new(types: &[DataType]) -> Self {
        let columns =
            types.iter().map(|data_type| ColumnBuilder::new(data_type.physical())).collect();
        Self { columns, rows: 0, bytes: 0, decompressed: Vec::new() }
    }

    /// The number of rows that have been read since the last [`Self::take`], and the bytes of their
    /// values.
    pub fn pending(&self) -> (usize, usize) {
        (self.rows, self.bytes)
    }

    /// Decodes a block, and adds its rows to the pending batch.
    pub fn read(&mut self, block: &[u8]) -> Result<(), CorruptBlock> {
        let rows = BlockHeader::of(block)?.rows;
        if rows > Self::MAX_ROWS {
            return Err(CorruptBlock);
        }
        let mut rest = &block[4..];
        for column in &mut self.columns {
            self.bytes += match compression::read(&mut rest, &mut self.decompressed)? {
                Some(mut decompressed) => column.read(&mut decompressed, rows)?,
                None => column.read(&mut rest, rows)?,
            };
        }
        self.rows += rows;
        if rest.is_empty() { Ok(()) } else { Err(CorruptBlock) }
    }

    /// The maximum number of rows in a block.
    pub const MAX_ROWS: usize = 1 << 16;

    /// Returns the pending rows as one batch, and resets the reader.
    pub fn take(&mut self) -> Batch {
        let take = |column: &mut ColumnBuilder| {
            std::mem::replace(column, ColumnBuilder::new(column.physical)).finish()
        };
        self.bytes = 0;
        Batch {
            columns: self.columns.iter_mut().map(take).collect(),
            rows: std::mem::take(&mut self.rows),
        }
    }
}

impl ColumnBuilder {
    fn new(physical: PhysicalType) -> Self {
        Self {
            physical,
            nulls: NullBufferBuilder::new(0),
            bits: BooleanBufferBuilder::new(0),
            words: Vec::new(),
            high_words: Vec::new(),
            strings: StringReader::default(),
        }
    }

    /// Decodes one block's column, and returns the bytes of its values.
    fn read(&mut self, rest: &mut &[u8], rows: usize) -> Result<usize, CorruptBlock> {
        let has_nulls = rest.first().ok_or(CorruptBlock)? & HAS_NULLS != 0;
        let mut bytes = rows * self.physical.width();
        let mut after_tag = |length: usize| Ok(&take_bytes(rest, 1 + length)?[1..]);
        match self.physical {
            PhysicalType::Bool => {
                self.bits.append_packed_range(0..rows, after_tag(rows.div_ceil(8))?)
            }
            PhysicalType::F32 => {
                let floats = after_tag(bytes)?.as_chunks().0.iter();
                self.words.extend(floats.map(|&bits| i64::from(u32::from_le_bytes(bits))));
            }
            PhysicalType::F64 => {
                let doubles = after_tag(bytes)?.as_chunks().0.iter();
                self.words.extend(doubles.map(|&bits| i64::from_le_bytes(bits)));
            }
            PhysicalType::I128 => {
                integers::read(rest, rows, &mut self.words)?;
                integers::read(rest, rows, &mut self.high_words)?;
            }
            PhysicalType::Bytes => bytes += self.strings.read(rest, rows)?,
            _ => integers::read(rest, rows, &mut self.words)?,
        }
        if has_nulls {
            let bits = Buffer::from(take_bytes(rest, rows.div_ceil(8))?);
            self.nulls.append_buffer(&NullBuffer::new(BooleanBuffer::new(bits, 0, rows)));
        } else {
            self.nulls.append_n_non_nulls(rows);
        }
        Ok(bytes)
    }

    fn finish(mut self) -> ArrayRef {
        fn map<T: Native>(
            words: &[i64],
            nulls: Option<NullBuffer>,
            f: impl Fn(i64) -> T,
        ) -> ArrayRef {
            primitive(words.iter().map(|&word| f(word)).collect::<Vec<T>>(), nulls)
        }
        let (nulls, words) = (self.nulls.finish(), self.words);
        match self.physical {
            PhysicalType::Bool => Arc::new(BooleanArray::new(self.bits.finish(), nulls)),
            PhysicalType::I8 => map(&words, nulls, |word| word as i8),
            PhysicalType::I16 => map(&words, nulls, |word| word as i16),
            PhysicalType::I32 => map(&words, nulls, |word| word as i32),
            PhysicalType::I64 => primitive(words, nulls),
            PhysicalType::F32 => map(&words, nulls, |word| f32::from_bits(word as u32)),
            PhysicalType::F64 => map(&words, nulls, |word| f64::from_bits(word as u64)),
            PhysicalType::I128 => {
                // Widening `low` fills the high word with its sign, which undoes the XOR in
                // `encode`.
                let join = |(&low, high): (&i64, i64)| i128::from(low) ^ i128::from(high) << 64;
                primitive(words.iter().zip(self.high_words).map(join).collect::<Vec<_>>(), nulls)
            }
            PhysicalType::Bytes => {
                StringArena::array(self.strings.views, self.strings.buffers.into(), nulls)
            }
        }
    }
}
