//! Decodes Parquet's RLE/bit-packing hybrid encoding, which stores levels and dictionary indices.
//!
//! The decoder first builds an index of the runs, so that it can then read from any position.

use bytes::Bytes;

use crate::{Result, ScanError, simd};

pub const TRUNCATED: ScanError = ScanError::Corrupt("a page ends before its last value");

#[derive(Clone, Copy)]
enum RunContent {
    /// A run of one repeated value.
    Repeated(u32),
    /// A run of bit-packed values, which start at this byte offset.
    Packed(usize),
}

/// A run that holds the values at positions `start..end`.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    end: usize,
    content: RunContent,
}

/// Calls `visit` with each run, until the runs cover `count` values of `width` bits.
#[inline]
fn for_each_run(data: &[u8], width: usize, count: usize, mut visit: impl FnMut(Run)) -> Result<()> {
    let (mut position, mut start) = (0, 0);
    while start < count {
        // A run's header is a varint of up to five bytes. Its low bit is set for a bit-packed run.
        // The other bits count values, or groups of eight values if the run is bit-packed.
        let (mut header, mut shift) = (0usize, 0);
        loop {
            let Some(&byte) = data.get(position).filter(|_| shift < 35) else {
                return Err(TRUNCATED);
            };
            header |= usize::from(byte & 0x7f) << shift;
            (position, shift) = (position + 1, shift + 7);
            if byte < 0x80 {
                break;
            }
        }
        let is_packed = header & 1 == 1;
        let end = count.min(start + (header >> 1) * if is_packed { 8 } else { 1 });
        // The run's size in bytes. A repeated run stores its one value, in little-endian order.
        let length = if is_packed { (end - start) * width } else { width }.div_ceil(8);
        let Some(bytes) = data.get(position..position + length) else { return Err(TRUNCATED) };
        let content = match is_packed {
            true => RunContent::Packed(position),
            false => RunContent::Repeated(
                bytes.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)),
            ),
        };
        visit(Run { start, end, content });
        (position, start) = (position + length, end);
    }
    Ok(())
}

/// Decodes the definition levels of a flat, optional column into a validity bitmap. The bitmap ends
/// with a spare word, so that writing a byte never needs a check for the end.
pub fn decode_validity(data: &[u8], rows: usize) -> Result<Vec<u64>> {
    let mut words = vec![u64::MAX; rows / 64 + 2];
    // Marks as null each of the eight rows from `row` whose bit is set in `nulls`. Those rows may
    // span two words.
    let mut clear = |row: usize, nulls: u8| {
        let nulls = u128::from(nulls) << (row % 64);
        words[row / 64] &= !(nulls as u64);
        words[row / 64 + 1] &= !((nulls >> 64) as u64);
    };
    for_each_run(data, 1, rows, |run| {
        let byte_starts = (run.start..run.end).step_by(8);
        match run.content {
            RunContent::Repeated(0) => {
                // The shift leaves out the rows past the end of the run.
                byte_starts.for_each(|row| clear(row, 0xff >> 8usize.saturating_sub(run.end - row)))
            }
            RunContent::Repeated(_) => {}
            RunContent::Packed(offset) => {
                byte_starts.zip(&data[offset..]).for_each(|(row, byte)| clear(row, !byte))
            }
        }
    })?;
    Ok(words)
}

/// Random access to a sequence of values in the hybrid encoding.
pub struct HybridDecoder {
    data: Bytes,
    /// The number of bits in each value.
    width: usize,
    runs: Vec<Run>,
}

impl HybridDecoder {
    pub fn new(data: Bytes, width: usize, count: usize) -> Result<Self> {
        if width > 32 {
            return Err(ScanError::Corrupt("dictionary indices are wider than 32 bits"));
        }
        let mut runs = Vec::new();
        if width == 0 {
            // Every value is zero, and some writers then store no run at all.
            runs.push(Run { start: 0, end: count, content: RunContent::Repeated(0) });
        } else {
            for_each_run(&data, width, count, |run| runs.push(run))?;
        }
        Ok(Self { data, width, runs })
    }

    /// Returns the value at `index` in the bit-packed run that starts at byte `offset`.
    #[inline]
    fn unpack_one(&self, offset: usize, index: usize) -> u32 {
        let bit = index * self.width;
        let rest = &self.data[offset + bit / 8..];
        let word = match rest.first_chunk() {
            Some(eight) => u64::from_le_bytes(*eight),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        ((word >> (bit % 8)) & ((1 << self.width) - 1)) as u32
    }

    /// Fills `out` with consecutive values, starting at position `first`.
    pub fn read(&self, first: usize, mut out: &mut [u32]) {
        for run in &self.runs[self.runs.partition_point(|run| run.end <= first)..] {
            if out.is_empty() {
                break;
            }
            let skipped = first.saturating_sub(run.start);
            let run_out;
            (run_out, out) = out.split_at_mut(out.len().min(run.end - run.start - skipped));
            match run.content {
                RunContent::Repeated(value) => run_out.fill(value),
                RunContent::Packed(offset) => {
                    // SIMD unpacks whole groups of eight. The values before and after those groups
                    // are unpacked one at a time.
                    let head = run_out.len().min(skipped.next_multiple_of(8) - skipped);
                    let packed = &self.data[offset + (skipped + head) / 8 * self.width..];
                    let simd_end = head + simd::unpack(packed, self.width, &mut run_out[head..]);
                    for index in (0..head).chain(simd_end..run_out.len()) {
                        run_out[index] = self.unpack_one(offset, skipped + index);
                    }
                }
            }
        }
    }

    /// Returns a function that looks up the value at a position. The positions must be at least
    /// `first`, and must never decrease from one call to the next.
    pub fn cursor(&self, first: usize) -> impl FnMut(usize) -> u32 {
        let mut run = self.runs.partition_point(|run| run.end <= first);
        move |index| {
            while self.runs[run].end <= index {
                run += 1;
            }
            match self.runs[run].content {
                RunContent::Repeated(value) => value,
                RunContent::Packed(offset) => self.unpack_one(offset, index - self.runs[run].start),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
