//! The block format, which is private to one run of an application and carries no schema.
//!
//! A block is a row count and then its columns. A column is a tag, a validity bitmap if the tag
//! says so, and its values. Integers are a base and each one's distance from it, both in as few
//! bytes as the tag says, so that a block of one row is as small as Spark's row. Strings are their
//! lengths, as integers, and then their bytes. Compression is left to whoever stores the block.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, NullBufferBuilder};
use bellows_plan::{DataType, Physical};
use bellows_vector::{Batch, MAX_INLINE, Native, Strings, primitive, values, view};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a shuffle or broadcast block is corrupt")]
pub struct CorruptBlock;

/// In a tag. The three bits below count the binary digits of a distance's width, and the four below
/// those the bytes of the base.
const HAS_NULLS: u8 = 0x80;

/// The start of a block, to which [`encode`] appends each column.
pub fn new_block(rows: usize) -> Vec<u8> {
    (rows as u32).to_le_bytes().into()
}

pub fn encode(array: &ArrayRef, physical: Physical, block: &mut Vec<u8>) {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let tag = block.len();
    block.push(if nulls.is_some() { HAS_NULLS } else { 0 });
    if let Some(nulls) = nulls {
        put_bits(nulls.inner(), block);
    }
    match physical {
        Physical::Bool => put_bits(array.as_boolean().values(), block),
        Physical::I8 => put_integers(values::<i8>(array).iter().map(|&v| v.into()), tag, block),
        Physical::I16 => put_integers(values::<i16>(array).iter().map(|&v| v.into()), tag, block),
        Physical::I32 => put_integers(values::<i32>(array).iter().map(|&v| v.into()), tag, block),
        Physical::I64 => put_integers(values::<i64>(array).iter().copied(), tag, block),
        Physical::I128 => {
            let values = values::<i128>(array);
            put_integers(values.iter().map(|&v| v as i64), tag, block);
            // Zero wherever the value fits 64 bits, which takes no room.
            let tag = block.len();
            block.push(0);
            put_integers(values.iter().map(|&v| (v >> 64) as i64 ^ (v as i64 >> 63)), tag, block);
        }
        Physical::F32 => block.extend_from_slice(bytemuck::cast_slice(values::<f32>(array))),
        Physical::F64 => block.extend_from_slice(bytemuck::cast_slice(values::<f64>(array))),
        Physical::Bytes => {
            let strings = array.as_binary_view();
            let mut lengths: Vec<u32> = strings.lengths().collect();
            if let Some(nulls) = nulls {
                (!nulls.inner()).set_indices().for_each(|row| lengths[row] = 0);
            }
            put_integers(lengths.iter().map(|&length| length.into()), tag, block);
            block.reserve(lengths.iter().map(|&length| length as usize).sum::<usize>() + 16);
            for (row, (&view, length)) in strings.views().iter().zip(lengths).enumerate() {
                if length as usize <= MAX_INLINE {
                    // A copy of a fixed size needs no call.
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

fn put_integers(
    values: impl ExactSizeIterator<Item = i64> + Clone,
    tag: usize,
    block: &mut Vec<u8>,
) {
    let (min, max) =
        values.clone().fold((i64::MAX, i64::MIN), |(min, max), v| (min.min(v), max.max(v)));
    let width = (64 - max.abs_diff(min).leading_zeros() as usize).div_ceil(8);
    let width = if width == 0 { 0 } else { width.next_power_of_two() };
    let zigzag = (min << 1 ^ min >> 63) as u64;
    let base_bytes = (64 - zigzag.leading_zeros()).div_ceil(8);
    block[tag] |= ((usize::BITS - width.leading_zeros()) << 4 | base_bytes) as u8;
    block.extend_from_slice(&zigzag.to_le_bytes()[..base_bytes as usize]);
    fn put<const N: usize>(distances: impl Iterator<Item = i64>, bytes: &mut [u8]) {
        for (slot, distance) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(distances) {
            slot.copy_from_slice(&distance.to_le_bytes()[..N]);
        }
    }
    let start = block.len();
    block.resize(start + width * values.len(), 0);
    let (distances, bytes) = (values.map(|value| value.wrapping_sub(min)), &mut block[start..]);
    match width {
        1 => put::<1>(distances, bytes),
        2 => put::<2>(distances, bytes),
        4 => put::<4>(distances, bytes),
        _ => put::<8>(distances, bytes),
    }
}

/// The size of a batch's rows as Spark's `UnsafeRow`s, which is what its planner's limits are set in.
pub fn unsafe_row_bytes(batch: &Batch, types: &[DataType]) -> usize {
    let variable = |(array, data_type): (&ArrayRef, &DataType)| match data_type.physical() {
        Physical::I128 => 16 * batch.rows,
        Physical::Bytes => {
            let lengths = array.as_binary_view().lengths().enumerate();
            let present = lengths.filter(|(row, _)| array.is_valid(*row));
            present.map(|(_, length)| (length as usize).next_multiple_of(8)).sum()
        }
        _ => 0,
    };
    let fixed = 8 * (types.len().div_ceil(64) + types.len());
    fixed * batch.rows + batch.columns.iter().zip(types).map(variable).sum::<usize>()
}

/// Merges blocks into one batch.
pub struct BlockReader {
    columns: Vec<Column>,
    rows: usize,
    bytes: usize,
}

struct Column {
    physical: Physical,
    nulls: NullBufferBuilder,
    bits: BooleanBufferBuilder,
    /// Integers, and the bits of floating-point numbers.
    words: Vec<i64>,
    high_words: Vec<i64>,
    views: Vec<u128>,
    buffers: Vec<Buffer>,
}

impl BlockReader {
    pub fn new(types: &[DataType]) -> Self {
        let columns = types.iter().map(|each| Column::new(each.physical())).collect();
        Self { columns, rows: 0, bytes: 0 }
    }

    /// The rows, and the bytes of blocks, that the next batch has so far.
    pub fn pending(&self) -> (usize, usize) {
        (self.rows, self.bytes)
    }

    /// The number of rows in a block.
    pub fn rows_in(block: &[u8]) -> Result<usize, CorruptBlock> {
        Ok(u32::from_le_bytes(*block.first_chunk().ok_or(CorruptBlock)?) as usize)
    }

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

    /// The most rows that a block may have.
    pub const MAX_ROWS: usize = 1 << 16;

    pub fn take(&mut self) -> Batch {
        let take =
            |column: &mut Column| std::mem::replace(column, Column::new(column.physical)).finish();
        self.bytes = 0;
        Batch {
            columns: self.columns.iter_mut().map(take).collect(),
            rows: std::mem::take(&mut self.rows),
        }
    }
}

fn take<'a>(rest: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], CorruptBlock> {
    rest.split_off(..bytes).ok_or(CorruptBlock)
}

fn read_words(
    bytes: &[u8],
    width: usize,
    base: i64,
    into: &mut Vec<i64>,
) -> Result<(), CorruptBlock> {
    fn read<const N: usize>(bytes: &[u8], base: i64, into: &mut Vec<i64>) {
        into.extend(bytes.as_chunks::<N>().0.iter().map(|distance| {
            let mut word = [0; 8];
            word[..N].copy_from_slice(distance);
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

fn read_integers(
    rest: &mut &[u8],
    tag: u8,
    rows: usize,
    into: &mut Vec<i64>,
) -> Result<(), CorruptBlock> {
    let width = 1 << (tag >> 4 & 7) >> 1;
    let bytes = take(rest, usize::from(tag & 15))?;
    let zigzag = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let base = (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
    if width == 0 {
        into.resize(into.len() + rows, base);
        return Ok(());
    }
    read_words(take(rest, width * rows)?, width, base, into)
}

impl Column {
    fn new(physical: Physical) -> Self {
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
        let tag = take(rest, 1)?[0];
        if tag & HAS_NULLS == 0 {
            self.nulls.append_n_non_nulls(rows);
        } else {
            let bits = BooleanBuffer::new(Buffer::from(take(rest, rows.div_ceil(8))?), 0, rows);
            self.nulls.append_buffer(&NullBuffer::new(bits));
        }
        match self.physical {
            Physical::Bool => self.bits.append_packed_range(0..rows, take(rest, rows.div_ceil(8))?),
            Physical::F32 | Physical::F64 => {
                let width = self.physical.width();
                read_words(take(rest, width * rows)?, width, 0, &mut self.words)?;
            }
            Physical::I128 => {
                read_integers(rest, tag, rows, &mut self.words)?;
                let tag = take(rest, 1)?[0];
                read_integers(rest, tag, rows, &mut self.high_words)?;
            }
            Physical::Bytes => {
                self.words.clear();
                read_integers(rest, tag, rows, &mut self.words)?;
                let lengths = || self.words.iter().map(|&length| length as u32 as usize);
                let (all, mut offset) = (*rest, 0);
                let bytes = take(rest, lengths().sum())?;
                self.views.extend(lengths().map(|length| {
                    offset += length;
                    view(all, self.buffers.len(), offset - length, length)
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
            Physical::Bool => Arc::new(BooleanArray::new(self.bits.finish(), nulls)),
            Physical::I8 => map(&words, nulls, |word| word as i8),
            Physical::I16 => map(&words, nulls, |word| word as i16),
            Physical::I32 => map(&words, nulls, |word| word as i32),
            Physical::I64 => primitive(words, nulls),
            Physical::F32 => map(&words, nulls, |word| f32::from_bits(word as u32)),
            Physical::F64 => map(&words, nulls, |word| f64::from_bits(word as u64)),
            Physical::I128 => {
                let join = |(&low, high): (&i64, i64)| i128::from(low) ^ i128::from(high) << 64;
                primitive(words.iter().zip(self.high_words).map(join).collect::<Vec<_>>(), nulls)
            }
            Physical::Bytes => Strings::array(self.views, self.buffers.into(), nulls),
        }
    }
}
