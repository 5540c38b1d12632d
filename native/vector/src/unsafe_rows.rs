//! Writes rows in Spark's `UnsafeRow` format.
//!
//! A row is a null bitmap, one 64-bit word per field, and a variable-length region. Strings and
//! 128-bit decimals go in that region, and their field's word holds their offset and length.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::Buffer;
use bellows_plan::{PhysicalType, significant_bytes};

use crate::{Batch, Native, StringArena, values, view};

/// The target size of a chunk. Rows are written one column at a time, so a whole chunk must fit in
/// the CPU cache.
const CHUNK_BYTES: usize = 256 << 10;

/// Converts one chunk of `batch`, starting at row `first`, to a single binary column of
/// `UnsafeRow`s. The result's row count tells the caller where the next chunk starts.
pub fn unsafe_rows(batch: &Batch, layouts: &[PhysicalType], first: usize) -> Batch {
    let mut chunk = Chunk::new(batch, layouts, first);
    for (index, (array, physical)) in batch.columns.iter().zip(layouts).enumerate() {
        // The field's word comes after the words of the null bitmap.
        let slot = layouts.len().div_ceil(64) + index;
        match physical {
            PhysicalType::Bool => {
                chunk.put_words(slot, array.as_boolean().values().iter().skip(first).map(u64::from))
            }
            PhysicalType::I8 => {
                chunk.put_fixed_width(slot, array, |value: i8| (value as u8).into())
            }
            PhysicalType::I16 => {
                chunk.put_fixed_width(slot, array, |value: i16| (value as u16).into())
            }
            PhysicalType::I32 => {
                chunk.put_fixed_width(slot, array, |value: i32| (value as u32).into())
            }
            PhysicalType::I64 => chunk.put_fixed_width(slot, array, |value: i64| value as u64),
            PhysicalType::F32 => {
                chunk.put_fixed_width(slot, array, |value: f32| value.to_bits().into())
            }
            PhysicalType::F64 => chunk.put_fixed_width(slot, array, f64::to_bits),
            PhysicalType::I128 | PhysicalType::Bytes => chunk.put_variable_length(slot, array),
        }
        let Some(nulls) = array.nulls() else { continue };
        for row in (!&nulls.inner().slice(first, chunk.starts.len())).set_indices() {
            chunk.words[chunk.starts[row] + index / 64] |= 1 << (index % 64);
            // As in Spark, a null's word is zero. `put_variable_length` has already dealt with the
            // two 16-byte layouts, strings and 128-bit decimals.
            if physical.width() < 16 {
                chunk.words[chunk.starts[row] + slot] = 0;
            }
        }
    }
    let (rows, bytes) = (chunk.starts.len(), Buffer::from_vec(chunk.words));
    let views = chunk
        .starts
        .iter()
        .zip(chunk.ends)
        .map(|(start, end)| view(&bytes, 0, 8 * start, 8 * (end - start)));
    Batch { columns: vec![StringArena::array(views.collect(), [bytes].into(), None)], rows }
}

/// The `UnsafeRow`s that are being written, end to end.
struct Chunk {
    words: Vec<u64>,
    /// For each row, the index of its first word.
    starts: Vec<usize>,
    /// For each row, the index of the word where its next variable-length value goes.
    ends: Vec<usize>,
    /// The batch row at which the chunk starts.
    first: usize,
}

impl Chunk {
    fn new(batch: &Batch, layouts: &[PhysicalType], first: usize) -> Self {
        let columns_with_layout = |wanted| {
            batch.columns.iter().zip(layouts).filter(move |(_, physical)| **physical == wanted)
        };
        let strings: Vec<_> = columns_with_layout(PhysicalType::Bytes)
            .map(|(array, _)| array.as_binary_view())
            .collect();
        let (fixed_words, decimal_words) = (
            layouts.len().div_ceil(64) + layouts.len(),
            2 * columns_with_layout(PhysicalType::I128).count(),
        );
        let (mut starts, mut total_words) = (Vec::new(), 0);
        for row in first..batch.rows {
            if 8 * total_words >= CHUNK_BYTES {
                break;
            }
            let non_null = strings.iter().filter(|array| array.is_valid(row));
            starts.push(total_words);
            total_words += fixed_words
                + decimal_words
                + non_null.map(|array| array.value(row).len().div_ceil(8)).sum::<usize>();
        }
        Self {
            words: vec![0; total_words],
            ends: starts.iter().map(|start| start + fixed_words).collect(),
            starts,
            first,
        }
    }

    /// Writes one word per row. `slot` is the word's offset from the start of the row.
    fn put_words(&mut self, slot: usize, values: impl Iterator<Item = u64>) {
        let words = &mut self.words[slot..];
        self.starts.iter().zip(values).for_each(|(&start, value)| words[start] = value);
    }

    /// Writes a fixed-width column, using `to_word` to convert each value.
    fn put_fixed_width<T: Native>(
        &mut self,
        slot: usize,
        array: &ArrayRef,
        to_word: impl Fn(T) -> u64,
    ) {
        self.put_words(slot, values::<T>(array)[self.first..].iter().map(|&value| to_word(value)));
    }

    /// Writes a column of strings or 128-bit decimals. As in Spark, a decimal is stored as the
    /// bytes of a `BigInteger`, and always takes 16 bytes of space, even when it is null.
    fn put_variable_length(&mut self, slot: usize, array: &ArrayRef) {
        let (strings, nulls) = (array.as_binary_view_opt(), array.nulls());
        let decimals = if strings.is_some() { &[] } else { values::<i128>(array) };
        for (row, (&start, end)) in (self.first..).zip(self.starts.iter().zip(&mut self.ends)) {
            let big_endian;
            let bytes = match (strings, nulls.is_none_or(|nulls| nulls.is_valid(row))) {
                (Some(_), false) => continue,
                (Some(strings), true) => strings.value(row),
                (None, false) => &[],
                (None, true) => {
                    big_endian = decimals[row].to_be_bytes();
                    significant_bytes(&big_endian)
                }
            };
            // The high half is the value's byte offset in the row, and the low half its length.
            self.words[start + slot] = (8 * (*end - start) as u64) << 32 | bytes.len() as u64;
            bytemuck::cast_slice_mut(&mut self.words[*end..])[..bytes.len()].copy_from_slice(bytes);
            *end += if strings.is_none() { 2 } else { bytes.len().div_ceil(8) };
        }
    }
}
