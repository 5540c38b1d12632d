//! Encodes the strings of a column block: their lengths as [`integers`], and then their bytes.
//!
//! A column whose strings repeat is stored as a dictionary instead: the tag [`DICTIONARY`], the
//! number of distinct strings as a varint, those strings, and each row's index as [`integers`].

use std::hash::BuildHasher;

use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::Buffer;
use bellows_vector::{MAX_INLINE, view};

use crate::cursor::{CorruptBlock, take_bytes};
use crate::integers::{self, WIDTH_BITS};

/// The tag of a dictionary. No width of integers has this code.
const DICTIONARY: u8 = WIDTH_BITS;
/// Fewer rows than this are not worth a dictionary.
const MIN_DICTIONARY_ROWS: usize = 8;
/// The least number of rows by which to judge whether strings repeat.
const MIN_SAMPLE_ROWS: usize = 32;

/// Appends a column of strings. The top bit of the tag is left for the caller.
pub fn put(strings: &BinaryViewArray, block: &mut Vec<u8>) {
    let mut views = strings.views().to_vec();
    // A null may have any view, and is stored as an empty string.
    if let Some(nulls) = strings.nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| views[row] = 0);
    }
    let buffers = strings.data_buffers();
    match dictionary(&views, buffers) {
        Some((distinct, mut indices)) => {
            block.push(DICTIONARY);
            integers::put_varint(distinct.len() as u64, block);
            put_plain(&distinct, buffers, block);
            integers::put(&mut indices, block);
        }
        None => put_plain(&views, buffers, block),
    }
}

fn length(view: u128) -> usize {
    view as u32 as usize
}

/// The bytes of a string that is too long to be inline.
fn long_string(view: u128, buffers: &[Buffer]) -> &[u8] {
    &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..][..length(view)]
}

fn put_plain(views: &[u128], buffers: &[Buffer], block: &mut Vec<u8>) {
    let mut lengths: Vec<i64> = views.iter().map(|&view| length(view) as i64).collect();
    let bytes = lengths.iter().sum::<i64>() as usize;
    integers::put(&mut lengths, block);
    block.reserve(bytes + 16);
    for &view in views {
        if length(view) <= MAX_INLINE {
            // Copy 16 bytes and truncate, because a fixed-size copy needs no call to `memcpy`.
            let end = block.len() + length(view);
            block.extend_from_slice(&(view >> 32).to_le_bytes());
            block.truncate(end);
        } else {
            block.extend_from_slice(long_string(view, buffers));
        }
    }
}

/// Returns the distinct strings and each row's index among them, if that is much smaller than the
/// rows' strings. Gives up early if the first rows hardly repeat.
fn dictionary(views: &[u128], buffers: &[Buffer]) -> Option<(Vec<u128>, Vec<i64>)> {
    if views.len() < MIN_DICTIONARY_ROWS {
        return None;
    }
    let hasher = foldhash::fast::RandomState::default();
    // A hash table with linear probing, whose slots hold an index in `distinct` plus one.
    let mut slots = vec![0u32; (2 * views.len()).next_power_of_two()];
    let (mut distinct, mut indices) = (Vec::new(), Vec::with_capacity(views.len()));
    let (mask, sample_rows) = (slots.len() - 1, (views.len() / 8).max(MIN_SAMPLE_ROWS));
    let mut saved_bytes = 0;
    for &view in views {
        let long = (length(view) > MAX_INLINE).then(|| long_string(view, buffers));
        // The low half of a long string's view is its length and its first four bytes.
        let is_equal = |other: u128| {
            other == view
                || other as u64 == view as u64
                    && long.is_some_and(|string| string == long_string(other, buffers))
        };
        let hash = long.map_or_else(|| hasher.hash_one(view), |string| hasher.hash_one(string));
        let mut position = hash as usize & mask;
        while slots[position] != 0 && !is_equal(distinct[slots[position] as usize - 1]) {
            position = (position + 1) & mask;
        }
        if slots[position] == 0 {
            distinct.push(view);
            slots[position] = distinct.len() as u32;
        } else {
            saved_bytes += length(view);
        }
        indices.push(i64::from(slots[position]) - 1);
        // If each string occurs twice on average, 11% of the first eighth of the rows are repeats.
        if indices.len() == sample_rows && 10 * distinct.len() > 9 * sample_rows {
            return None;
        }
    }
    let index_bytes = views.len() * distinct.len().next_power_of_two().ilog2() as usize / 8;
    (saved_bytes > index_bytes).then_some((distinct, indices))
}

/// Accumulates a column of strings across blocks.
#[derive(Default)]
pub struct StringReader {
    pub views: Vec<u128>,
    pub buffers: Vec<Buffer>,
    /// The lengths or the dictionary indices of the current block.
    integers: Vec<i64>,
}

impl StringReader {
    /// Decodes the `rows` strings that [`put`] wrote, and returns their total length.
    pub fn read(&mut self, rest: &mut &[u8], rows: usize) -> Result<usize, CorruptBlock> {
        if rest.first().is_none_or(|tag| tag & WIDTH_BITS != DICTIONARY) {
            return self.read_plain(rest, rows);
        }
        take_bytes(rest, 1)?;
        let (count, start) = (integers::read_varint(rest)?, self.views.len());
        if count > rows as u64 {
            return Err(CorruptBlock);
        }
        self.read_plain(rest, count as usize)?;
        let distinct = self.views.split_off(start);
        self.integers.clear();
        integers::read(rest, rows, &mut self.integers)?;
        if self.integers.iter().fold(false, |is_bad, &index| is_bad | (index as u64 >= count)) {
            return Err(CorruptBlock);
        }
        self.views.extend(self.integers.iter().map(|&index| distinct[index as usize]));
        Ok(self.views[start..].iter().map(|&view| length(view)).sum())
    }

    fn read_plain(&mut self, rest: &mut &[u8], count: usize) -> Result<usize, CorruptBlock> {
        self.integers.clear();
        integers::read(rest, count, &mut self.integers)?;
        let lengths = || self.integers.iter().map(|&length| length as u32 as usize);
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
        Ok(bytes.len())
    }
}
