//! Writes rows in Spark's `UnsafeRow` format: a bitmap of nulls, a word for each field, and then
//! the strings and wide decimals, which their words locate.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::Buffer;
use bellows_plan::{Physical, significant_bytes};

use crate::{Batch, Native, Strings, values, view};

/// The rows being written a column at a time must stay in the cache.
const CHUNK_BYTES: usize = 256 << 10;

/// One binary column of the rows from `first` on, as many as make a chunk.
pub fn unsafe_rows(batch: &Batch, layouts: &[Physical], first: usize) -> Batch {
    let mut chunk = Chunk::new(batch, layouts, first);
    for (index, (array, physical)) in batch.columns.iter().zip(layouts).enumerate() {
        let slot = layouts.len().div_ceil(64) + index;
        match physical {
            Physical::Bool => {
                chunk.put(slot, array.as_boolean().values().iter().skip(first).map(u64::from))
            }
            Physical::I8 => chunk.each(slot, array, |value: i8| (value as u8).into()),
            Physical::I16 => chunk.each(slot, array, |value: i16| (value as u16).into()),
            Physical::I32 => chunk.each(slot, array, |value: i32| (value as u32).into()),
            Physical::I64 => chunk.each(slot, array, |value: i64| value as u64),
            Physical::F32 => chunk.each(slot, array, |value: f32| value.to_bits().into()),
            Physical::F64 => chunk.each(slot, array, f64::to_bits),
            Physical::I128 | Physical::Bytes => chunk.variable(slot, array),
        }
        let Some(nulls) = array.nulls() else { continue };
        for row in (!&nulls.inner().slice(first, chunk.starts.len())).set_indices() {
            chunk.words[chunk.starts[row] + index / 64] |= 1 << (index % 64);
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
    Batch { columns: vec![Strings::array(views.collect(), [bytes].into(), None)], rows }
}

struct Chunk {
    words: Vec<u64>,
    /// For each row, its first word and its first unused word.
    starts: Vec<usize>,
    ends: Vec<usize>,
    /// The first row's place in the batch.
    first: usize,
}

impl Chunk {
    fn new(batch: &Batch, layouts: &[Physical], first: usize) -> Self {
        let of = |wanted| {
            batch.columns.iter().zip(layouts).filter(move |(_, physical)| **physical == wanted)
        };
        let strings: Vec<_> =
            of(Physical::Bytes).map(|(array, _)| array.as_binary_view()).collect();
        let (fixed, decimals) =
            (layouts.len().div_ceil(64) + layouts.len(), 2 * of(Physical::I128).count());
        let (mut starts, mut total) = (Vec::new(), 0);
        for row in first..batch.rows {
            if 8 * total >= CHUNK_BYTES {
                break;
            }
            let present = strings.iter().filter(|array| array.is_valid(row));
            starts.push(total);
            total += fixed
                + decimals
                + present.map(|array| array.value(row).len().div_ceil(8)).sum::<usize>();
        }
        Self {
            words: vec![0; total],
            ends: starts.iter().map(|start| start + fixed).collect(),
            starts,
            first,
        }
    }

    fn put(&mut self, slot: usize, values: impl Iterator<Item = u64>) {
        let words = &mut self.words[slot..];
        self.starts.iter().zip(values).for_each(|(&start, value)| words[start] = value);
    }

    fn each<T: Native>(&mut self, slot: usize, array: &ArrayRef, bits: impl Fn(T) -> u64) {
        self.put(slot, values::<T>(array)[self.first..].iter().map(|&value| bits(value)));
    }

    /// A wide decimal is the bytes of a `BigInteger`, in room for the longest even when it is null.
    fn variable(&mut self, slot: usize, array: &ArrayRef) {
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
            self.words[start + slot] = (8 * (*end - start) as u64) << 32 | bytes.len() as u64;
            bytemuck::cast_slice_mut(&mut self.words[*end..])[..bytes.len()].copy_from_slice(bytes);
            *end += if strings.is_none() { 2 } else { bytes.len().div_ceil(8) };
        }
    }
}
