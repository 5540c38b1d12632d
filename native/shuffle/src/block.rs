//! Encodes and decodes column blocks. A block carries no schema, and is only read by the
//! application run that wrote it.
//!
//! A block is a 32-bit row count followed by its columns. A column is a tag byte, a validity bitmap
//! if the tag says that there are nulls, and then the values:
//!
//! - Integers use frame-of-reference encoding: a base, then each value's delta from the base. The
//!   tag gives the sizes of both, which are kept small so that a block of one row is as small as
//!   Spark's row.
//! - A 128-bit decimal is two integer columns, for the low and the high words.
//! - Strings are their lengths, encoded as integers, followed by their bytes.
//! - Booleans are a bitmap, and floating-point numbers are stored unchanged.
//!
//! Blocks are not compressed here. The code that stores them does that.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, NullBufferBuilder};
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::{Batch, MAX_INLINE, Native, StringArena, primitive, values, view};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a shuffle or broadcast block is corrupt")]
pub struct CorruptBlock;

/// The tag bit that says that a validity bitmap follows.
///
/// Bits 4 to 6 of the tag give the size of each delta: the codes 0 to 4 mean 0, 1, 2, 4 and 8
/// bytes. Bits 0 to 3 give the size in bytes of the base, which is zigzag-encoded.
const HAS_NULLS: u8 = 0x80;

/// Starts a block of `rows` rows. Call [`encode`] to append each column.
pub fn new_block(rows: usize) -> Vec<u8> {
    (rows as u32).to_le_bytes().into()
}

/// Appends one column to a block.
pub fn encode(array: &ArrayRef, physical: PhysicalType, block: &mut Vec<u8>) {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let tag_offset = block.len();
    block.push(if nulls.is_some() { HAS_NULLS } else { 0 });
    if let Some(nulls) = nulls {
        put_bits(nulls.inner(), block);
    }
    match physical {
        PhysicalType::Bool => put_bits(array.as_boolean().values(), block),
        PhysicalType::I8 => {
            put_integers(values::<i8>(array).iter().map(|&v| v.into()), tag_offset, block)
        }
        PhysicalType::I16 => {
            put_integers(values::<i16>(array).iter().map(|&v| v.into()), tag_offset, block)
        }
        PhysicalType::I32 => {
            put_integers(values::<i32>(array).iter().map(|&v| v.into()), tag_offset, block)
        }
        PhysicalType::I64 => put_integers(values::<i64>(array).iter().copied(), tag_offset, block),
        PhysicalType::I128 => {
            let values = values::<i128>(array);
            put_integers(values.iter().map(|&v| v as i64), tag_offset, block);
            // The high word is XORed with the sign of the low word. That gives zero for every value
            // that fits in 64 bits, and a column of zeros takes no space beyond its tag.
            let tag_offset = block.len();
            block.push(0);
            put_integers(
                values.iter().map(|&v| (v >> 64) as i64 ^ (v as i64 >> 63)),
                tag_offset,
                block,
            );
        }
        PhysicalType::F32 => block.extend_from_slice(bytemuck::cast_slice(values::<f32>(array))),
        PhysicalType::F64 => block.extend_from_slice(bytemuck::cast_slice(values::<f64>(array))),
        PhysicalType::Bytes => {
            let strings = array.as_binary_view();
            let mut lengths: Vec<u32> = strings.lengths().collect();
            if let Some(nulls) = nulls {
                (!nulls.inner()).set_indices().for_each(|row| lengths[row] = 0);
            }
            put_integers(lengths.iter().map(|&length| length.into()), tag_offset, block);
            block.reserve(lengths.iter().map(|&length| length as usize).sum::<usize>() + 16);
            for (row, (&view, length)) in strings.views().iter().zip(lengths).enumerate() {
                if length as usize <= MAX_INLINE {
                    // Copy 16 bytes and truncate, because a fixed-size copy needs no call to
                    // `memcpy`.
                    let end = block.len() + length as usize;
                    block.extend_from_slice(&(view >> 32).to_le_bytes());
                    block.truncate(end);
                } else {
                    block.extend_from_slice(strings.value(row));
                }
            }
        }
    }
}

fn put_bits(bits: &BooleanBuffer, block: &mut Vec<u8>) {
    block.extend_from_slice(&bits.sliced()[..bits.len().div_ceil(8)]);
}

/// Appends the base and the deltas, and records their sizes in the tag at `block[tag_offset]`.
fn put_integers(
    values: impl ExactSizeIterator<Item = i64> + Clone,
    tag_offset: usize,
    block: &mut Vec<u8>,
) {
    let (min, max) =
        values.clone().fold((i64::MAX, i64::MIN), |(min, max), v| (min.min(v), max.max(v)));
    // The bytes for each delta: enough for the largest, rounded up to 0, 1, 2, 4 or 8.
    let width = (64 - max.abs_diff(min).leading_zeros() as usize).div_ceil(8);
    let width = if width == 0 { 0 } else { width.next_power_of_two() };
    // Zigzag encoding moves the sign to the lowest bit, so a small negative base is short too.
    let zigzag = (min << 1 ^ min >> 63) as u64;
    let base_bytes = (64 - zigzag.leading_zeros()).div_ceil(8);
    // The tag's code for `width` is its bit length. See `HAS_NULLS` for the tag's format.
    block[tag_offset] |= ((usize::BITS - width.leading_zeros()) << 4 | base_bytes) as u8;
    block.extend_from_slice(&zigzag.to_le_bytes()[..base_bytes as usize]);
    fn put<const N: usize>(deltas: impl Iterator<Item = i64>, bytes: &mut [u8]) {
        for (slot, delta) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(deltas) {
            slot.copy_from_slice(&delta.to_le_bytes()[..N]);
        }
    }
    let start = block.len();
    block.resize(start + width * values.len(), 0);
    let (deltas, bytes) = (values.map(|value| value.wrapping_sub(min)), &mut block[start..]);
    match width {
        1 => put::<1>(deltas, bytes),
        2 => put::<2>(deltas, bytes),
        4 => put::<4>(deltas, bytes),
        _ => put::<8>(deltas, bytes),
    }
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
}

/// Accumulates one column across blocks. The physical layout decides which fields are used.
struct ColumnBuilder {
    physical: PhysicalType,
    nulls: NullBufferBuilder,
    /// Boolean values.
    bits: BooleanBufferBuilder,
    /// Integers, the low words of 128-bit decimals, or the bits of floating-point numbers. For
    /// strings, the lengths in the current block.
    words: Vec<i64>,
    /// The high words of 128-bit decimals, XORed with the sign of the low word.
    high_words: Vec<i64>,
    views: Vec<u128>,
    buffers: Vec<Buffer>,
}

impl BlockReader {
    pub fn new(types: &[DataType]) -> Self {
        let columns =
            types.iter().map(|data_type| ColumnBuilder::new(data_type.physical())).collect();
        Self { columns, rows: 0, bytes: 0 }
    }

    /// The number of rows, and of encoded bytes, that have been read since the last [`Self::take`].
    pub fn pending(&self) -> (usize, usize) {
        (self.rows, self.bytes)
    }

    /// The number of rows in a block.
    pub fn rows_in(block: &[u8]) -> Result<usize, CorruptBlock> {
        Ok(u32::from_le_bytes(*block.first_chunk().ok_or(CorruptBlock)?) as usize)
    }

    /// Decodes a block, and adds its rows to the pending batch.
    pub fn read(&mut self, block: &[u8]) -> Result<(), CorruptBlock> {
        let rows = Self::rows_in(block)?;
        if rows > Self::MAX_ROWS {
            return Err(CorruptBlock);
        }
        let mut rest = &block[4..];
        self.columns.iter_mut().try_for_each(|column| column.read(&mut rest, rows))?;
        self.rows += rows;
        self.bytes += block.len();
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

/// Removes the first `bytes` bytes from `rest`, and returns them.
fn take_bytes<'a>(rest: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], CorruptBlock> {
    rest.split_off(..bytes).ok_or(CorruptBlock)
}

/// Decodes little-endian deltas of `width` bytes, and appends `base` plus each delta to `into`.
fn read_words(
    bytes: &[u8],
    width: usize,
    base: i64,
    into: &mut Vec<i64>,
) -> Result<(), CorruptBlock> {
    fn read<const N: usize>(bytes: &[u8], base: i64, into: &mut Vec<i64>) {
        into.extend(bytes.as_chunks::<N>().0.iter().map(|delta| {
            let mut word = [0; 8];
            word[..N].copy_from_slice(delta);
            base.wrapping_add(i64::from_le_bytes(word))
        }));
    }
    match width {
        1 => read::<1>(bytes, base, into),
        2 => read::<2>(bytes, base, into),
        4 => read::<4>(bytes, base, into),
        8 => read::<8>(bytes, base, into),
        _ => return Err(CorruptBlock),
    }
    Ok(())
}

/// Decodes the integers that [`put_integers`] wrote.
fn read_integers(
    rest: &mut &[u8],
    tag: u8,
    rows: usize,
    into: &mut Vec<i64>,
) -> Result<(), CorruptBlock> {
    // The codes 0 to 4 become 0, 1, 2, 4 and 8 bytes. See `HAS_NULLS` for the tag's format.
    let width = 1 << (tag >> 4 & 7) >> 1;
    let bytes = take_bytes(rest, usize::from(tag & 15))?;
    let zigzag = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let base = (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
    if width == 0 {
        into.resize(into.len() + rows, base);
        return Ok(());
    }
    read_words(take_bytes(rest, width * rows)?, width, base, into)
}

impl ColumnBuilder {
    fn new(physical: PhysicalType) -> Self {
        Self {
            physical,
            nulls: NullBufferBuilder::new(0),
            bits: BooleanBufferBuilder::new(0),
            words: Vec::new(),
            high_words: Vec::new(),
            views: Vec::new(),
            buffers: Vec::new(),
        }
    }

    fn read(&mut self, rest: &mut &[u8], rows: usize) -> Result<(), CorruptBlock> {
        let tag = take_bytes(rest, 1)?[0];
        if tag & HAS_NULLS == 0 {
            self.nulls.append_n_non_nulls(rows);
        } else {
            let bits =
                BooleanBuffer::new(Buffer::from(take_bytes(rest, rows.div_ceil(8))?), 0, rows);
            self.nulls.append_buffer(&NullBuffer::new(bits));
        }
        match self.physical {
            PhysicalType::Bool => {
                self.bits.append_packed_range(0..rows, take_bytes(rest, rows.div_ceil(8))?)
            }
            PhysicalType::F32 | PhysicalType::F64 => {
                let width = self.physical.width();
                read_words(take_bytes(rest, width * rows)?, width, 0, &mut self.words)?;
            }
            PhysicalType::I128 => {
                read_integers(rest, tag, rows, &mut self.words)?;
                let tag = take_bytes(rest, 1)?[0];
                read_integers(rest, tag, rows, &mut self.high_words)?;
            }
            PhysicalType::Bytes => {
                self.words.clear();
                read_integers(rest, tag, rows, &mut self.words)?;
                let lengths = || self.words.iter().map(|&length| length as u32 as usize);
                // `view` loads 16 bytes at once if it can, so give it the whole rest of the block.
                let (block_tail, mut offset) = (*rest, 0);
                let bytes = take_bytes(rest, lengths().sum())?;
                self.views.extend(lengths().map(|length| {
                    offset += length;
                    view(block_tail, self.buffers.len(), offset - length, length)
                }));
                if lengths().any(|length| length > MAX_INLINE) {
                    self.buffers.push(Buffer::from(bytes));
                }
            }
            _ => read_integers(rest, tag, rows, &mut self.words)?,
        }
        Ok(())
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
            PhysicalType::Bytes => StringArena::array(self.views, self.buffers.into(), nulls),
        }
    }
}
