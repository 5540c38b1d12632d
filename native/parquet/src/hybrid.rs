//! Decodes Parquet's RLE/bit-packing hybrid encoding, which stores levels and dictionary indices.
//!
//! The decoder can read from any position. For that it builds an index of the runs or, if they are
//! short, decodes them all at once.

use std::ops::Range;

use bytes::Bytes;

use crate::{Result, ScanError, simd};

pub const TRUNCATED: ScanError = ScanError::Corrupt("a page ends before its last value");

/// Runs that average fewer values than this are faster to decode at once than to index.
const SHORT_RUN: usize = 64;
/// The number of values by which to judge the length of the runs.
const SAMPLE_VALUES: usize = 2048;
/// The most values to decode at once. A few bytes can encode any number.
const MAX_DECODED_VALUES: usize = 1 << 19;

#[derive(Clone, Copy)]
enum RunContent {
    /// A run of one repeated value.
    Repeated(u32),
    /// A run of bit-packed values, which start at this byte offset.
    Packed(usize),
}

/// A run that holds the values at positions `start..end`.
#[derive(Clone, Copy)]
pub struct Run {
    start: usize,
    end: usize,
    content: RunContent,
}

/// Calls `visit` with each run, until the runs cover `count` values of `width` bits.
#[inline(always)]
fn for_each_run(data: &[u8], width: usize, count: usize, mut visit: impl FnMut(Run)) -> Result<()> {
    let (mut position, mut start, value_bytes) = (0, 0, width.div_ceil(8));
    while start < count {
        // The commonest run where there are many: a repeated value, with a header of one byte.
        if let Some(&bytes) = data[position..].first_chunk::<8>()
            && bytes[0] & 0x81 == 0
        {
            let value = u64::from_le_bytes(bytes) >> 8 & ((1 << (8 * value_bytes)) - 1);
            let end = count.min(start + usize::from(bytes[0] >> 1));
            visit(Run { start, end, content: RunContent::Repeated(value as u32) });
            (position, start) = (position + 1 + value_bytes, end);
        } else {
            let run = read_run(data, &mut position, width, start..count)?;
            visit(run);
            start = run.end;
        }
    }
    Ok(())
}

/// Reads the run at byte `position`, and moves past it. `remaining` are the values still to come.
#[inline(always)]
fn read_run(
    data: &[u8],
    position: &mut usize,
    width: usize,
    remaining: Range<usize>,
) -> Result<Run> {
    // A run's header is a varint of up to five bytes. Its low bit is set for a bit-packed run.
    // The other bits count values, or groups of eight values if the run is bit-packed.
    let (mut header, mut shift) = (0usize, 0);
    loop {
        let Some(&byte) = data.get(*position).filter(|_| shift < 35) else {
            return Err(TRUNCATED);
        };
        header |= usize::from(byte & 0x7f) << shift;
        (*position, shift) = (*position + 1, shift + 7);
        if byte < 0x80 {
            break;
        }
    }
    let (is_packed, start) = (header & 1 == 1, remaining.start);
    let end = remaining.end.min(start + (header >> 1) * if is_packed { 8 } else { 1 });
    // The run's size in bytes. A repeated run stores its one value, in little-endian order.
    let length = if is_packed { (end - start) * width } else { width }.div_ceil(8);
    let Some(bytes) = data.get(*position..*position + length) else { return Err(TRUNCATED) };
    let content = match is_packed {
        true => RunContent::Packed(*position),
        false => RunContent::Repeated(load_word(bytes) as u32),
    };
    *position += length;
    Ok(Run { start, end, content })
}

/// The first eight bytes as a little-endian word, padded with zeros if there are fewer.
#[inline(always)]
fn load_word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(eight) => u64::from_le_bytes(*eight),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Decodes the definition levels of a flat, optional column into a validity bitmap. The bitmap ends
/// with a spare word, so that writing a word never needs a check for the end.
pub fn decode_validity(data: &[u8], rows: usize) -> Result<Vec<u64>> {
    /// The most bits that always fit in one word, at whichever bit of a byte they start.
    const STEP: usize = 56;
    let mut words = vec![0u64; rows / 64 + 2];
    let (bytes, mut unfinished_byte): (&mut [u8], _) = (bytemuck::cast_slice_mut(&mut words), 0);
    for_each_run(data, 1, rows, |run| {
        let mut row = run.start;
        loop {
            let count = (run.end - row).min(STEP);
            let bits = match run.content {
                RunContent::Repeated(level) => u64::from(level != 0).wrapping_neg(),
                RunContent::Packed(offset) => load_word(&data[offset + (row - run.start) / 8..]),
            };
            let word = unfinished_byte | (bits & ((1 << count) - 1)) << (row % 8);
            bytes[row / 8..][..8].copy_from_slice(&word.to_le_bytes());
            unfinished_byte = word >> ((row % 8 + count) / 8 * 8);
            row += count;
            if row == run.end {
                break;
            }
        }
    })?;
    Ok(words)
}

/// Random access to a sequence of values in the hybrid encoding.
pub enum HybridDecoder {
    Indexed(PackedValues, Vec<Run>),
    Decoded(Vec<u32>),
}

impl HybridDecoder {
    pub fn new(data: Bytes, width: usize, count: usize) -> Result<Self> {
        if width > 32 {
            return Err(ScanError::Corrupt("dictionary indices are wider than 32 bits"));
        }
        let (values, mut runs) = (PackedValues { data, width }, Vec::new());
        if width == 0 {
            // Every value is zero, and some writers then store no run at all.
            runs.push(Run { start: 0, end: count, content: RunContent::Repeated(0) });
        } else if count <= MAX_DECODED_VALUES && values.starts_with_short_runs(count)? {
            return values.decode_all(count).map(Self::Decoded);
        } else {
            for_each_run(&values.data, width, count, |run| runs.push(run))?;
        }
        Ok(Self::Indexed(values, runs))
    }

    /// Fills `out` with consecutive values, starting at position `first`.
    pub fn read(&self, first: usize, mut out: &mut [u32]) {
        let (values, runs) = match self {
            Self::Decoded(values) => return out.copy_from_slice(&values[first..][..out.len()]),
            Self::Indexed(values, runs) => (values, runs),
        };
        for run in &runs[runs.partition_point(|run| run.end <= first)..] {
            if out.is_empty() {
                break;
            }
            let skipped = first.saturating_sub(run.start);
            let run_out;
            (run_out, out) = out.split_at_mut(out.len().min(run.end - run.start - skipped));
            match run.content {
                RunContent::Repeated(value) => run_out.fill(value),
                RunContent::Packed(offset) => values.unpack(offset, skipped, run_out),
            }
        }
    }

    /// Returns a function that looks up the value at a position. The positions must be at least
    /// `first`, and must never decrease from one call to the next.
    pub fn cursor(&self, first: usize) -> impl FnMut(usize) -> u32 {
        let mut run = match self {
            Self::Decoded(_) => 0,
            Self::Indexed(_, runs) => runs.partition_point(|run| run.end <= first),
        };
        move |index| match self {
            Self::Decoded(values) => values[index],
            Self::Indexed(values, runs) => {
                while runs[run].end <= index {
                    run += 1;
                }
                match runs[run].content {
                    RunContent::Repeated(value) => value,
                    RunContent::Packed(offset) => {
                        values.unpack_one(offset, index - runs[run].start)
                    }
                }
            }
        }
    }
}

/// Encoded values of `width` bits each.
pub struct PackedValues {
    data: Bytes,
    width: usize,
}

impl PackedValues {
    fn starts_with_short_runs(&self, count: usize) -> Result<bool> {
        let (sample, mut runs) = (count.min(SAMPLE_VALUES), 0);
        for_each_run(&self.data, self.width, sample, |_| runs += 1)?;
        Ok(runs * SHORT_RUN > sample)
    }

    fn decode_all(&self, count: usize) -> Result<Vec<u32>> {
        // Nearly every repeated run takes one store of this fixed size, so its length causes no
        // mispredicted branch. The next run overwrites the excess.
        const STORE: usize = 32;
        let mut out = vec![0; count + STORE];
        for_each_run(&self.data, self.width, count, |Run { start, end, content }| match content {
            RunContent::Repeated(value) if end - start <= STORE => {
                out[start..][..STORE].fill(value)
            }
            RunContent::Repeated(value) => out[start..end].fill(value),
            RunContent::Packed(offset) => self.unpack(offset, 0, &mut out[start..end]),
        })?;
        out.truncate(count);
        Ok(out)
    }

    /// Fills `out` from the bit-packed run that starts at byte `offset`, leaving out the run's first
    /// `skipped` values.
    #[inline]
    fn unpack(&self, offset: usize, skipped: usize, out: &mut [u32]) {
        // SIMD unpacks whole groups of eight. The values before and after those groups are unpacked
        // one at a time.
        let head = out.len().min(skipped.next_multiple_of(8) - skipped);
        let packed = &self.data[offset + (skipped + head) / 8 * self.width..];
        let simd_end = head + simd::unpack(packed, self.width, &mut out[head..]);
        for index in (0..head).chain(simd_end..out.len()) {
            out[index] = self.unpack_one(offset, skipped + index);
        }
    }

    /// Returns the value at `index` in the bit-packed run that starts at byte `offset`.
    #[inline]
    fn unpack_one(&self, offset: usize, index: usize) -> u32 {
        let bit = index * self.width;
        ((load_word(&self.data[offset + bit / 8..]) >> (bit % 8)) & ((1 << self.width) - 1)) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixed_runs_decode_whether_they_are_short_or_long() {
        for longest in [3, 40, 63, 1000] {
            let (mut data, mut expected) = (Vec::new(), Vec::new());
            for run in 0..300usize {
                if run % 5 == 2 {
                    let bytes = (0..run % 11).map(|byte| (run * 37 + byte * 101) as u8);
                    data.push((bytes.len() << 1 | 1) as u8);
                    data.extend(bytes.clone());
                    expected.extend(
                        bytes.flat_map(|byte| (0..8).map(move |bit| u32::from(byte >> bit & 1))),
                    );
                } else {
                    let header = (run * 7919 % (longest + 1)) << 1;
                    data.extend((header >= 0x80).then_some(header as u8 | 0x80));
                    data.push((if header >= 0x80 { header >> 7 } else { header }) as u8);
                    data.push(run as u8 % 2);
                    expected.resize(expected.len() + header / 2, run as u32 % 2);
                }
            }
            let words = decode_validity(&data, expected.len()).unwrap();
            let bits = (0..expected.len()).map(|row| (words[row / 64] >> (row % 64) & 1) as u32);
            assert_eq!(bits.collect::<Vec<_>>(), expected);
            let hybrid = HybridDecoder::new(data.into(), 1, expected.len()).unwrap();
            assert_eq!(matches!(hybrid, HybridDecoder::Decoded(_)), longest < 1000);
            let mut out = vec![0; expected.len() - 9];
            hybrid.read(9, &mut out);
            assert_eq!(out, expected[9..]);
            assert_eq!(
                (9..expected.len()).map(hybrid.cursor(9)).collect::<Vec<_>>(),
                expected[9..]
            );
        }
    }

    #[test]
    fn every_width_unpacks_from_every_start() {
        for width in 0..=32 {
            let value =
                |index: u64| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) & ((1 << width) - 1);
            let mut data = vec![0; 1 + 40 * width];
            data[0] = 40 << 1 | 1;
            for bit in 0..320 * width {
                data[1 + bit / 8] |=
                    ((value((bit / width) as u64) >> (bit % width) & 1) as u8) << (bit % 8);
            }
            let hybrid = HybridDecoder::new(data.into(), width, 317).unwrap();
            for first in 0..20 {
                let expected: Vec<u32> =
                    (first..317).map(|index| value(index as u64) as u32).collect();
                let mut out = vec![0; expected.len()];
                hybrid.read(first, &mut out);
                assert_eq!(out, expected, "width {width} from {first}");
                assert_eq!((first..317).map(hybrid.cursor(first)).collect::<Vec<_>>(), expected);
            }
        }
    }
}
