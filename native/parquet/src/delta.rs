//! Decodes Parquet's three delta encodings into `PLAIN`, a few values at a time.
//!
//! The `parquet` crate's decoders allocate memory according to the counts in a page's header, so a
//! corrupt page could exhaust memory. The decoders here hold only the page and the previous value.

use bytes::{Buf, Bytes};
use parquet::basic::Encoding;

use crate::hybrid::TRUNCATED;
use crate::limits::varint;
use crate::plain::StoredType;
use crate::{Result, ScanError};

const MALFORMED: ScanError = ScanError::Corrupt("a delta-encoded page is malformed");

/// A decoder for the values of one delta-encoded page.
pub enum DeltaDecoder {
    /// `DELTA_BINARY_PACKED`, with the size of each integer in bytes.
    Integers(PackedDeltas, usize),
    /// `DELTA_BYTE_ARRAY`, or `DELTA_LENGTH_BYTE_ARRAY` if there are no prefix lengths.
    ByteArrays {
        /// How many leading bytes each value shares with the previous value.
        prefix_lengths: Option<Box<PackedDeltas>>,
        suffix_lengths: PackedDeltas,
        /// The concatenated suffixes of the values that have not been read yet.
        suffixes: Bytes,

        /// The length of every value, if the column is a `FIXED_LEN_BYTE_ARRAY`.
        width: Option<usize>,
    },
}

impl DeltaDecoder {
    /// Returns `None` if `encoding` is not a delta encoding that applies to the `stored` type.
    pub fn new(
        encoding: Encoding,
        mut data: Bytes,
        count: usize,
        stored: StoredType,
    ) -> Result<Option<Self>> {
        use StoredType::*;
        let width = stored.width();
        let mut next_stream = || PackedDeltas::take_from(&mut data, count).ok_or(MALFORMED);
        let prefix_lengths = match (encoding, stored, width) {
            (
                Encoding::DELTA_BINARY_PACKED,
                Int32 | Unsigned32 | Int64 | Unsigned64 | Days | TimestampMillis,
                Some(width),
            ) => {
                return Ok(Some(Self::Integers(next_stream()?, width)));
            }
            (Encoding::DELTA_LENGTH_BYTE_ARRAY, ByteArray, _) => None,
            (Encoding::DELTA_BYTE_ARRAY, ByteArray | FixedDecimal(_), _) => {
                Some(next_stream()?.into())
            }
            _ => return Ok(None),
        };
        let suffix_lengths = next_stream()?;
        Ok(Some(Self::ByteArrays { prefix_lengths, suffix_lengths, suffixes: data, width }))
    }

    /// Decodes the next `count` values, and appends them to `plain` in the `PLAIN` encoding. If
    /// `plain` is `None`, the values are skipped.
    ///
    /// `previous` is the column's last byte array. The caller keeps it between pages, because
    /// parquet-mr before 1.8 let a page's first value share a prefix with the last value of the
    /// page before.
    pub fn read(
        &mut self,
        count: usize,
        previous: &mut Vec<u8>,
        mut plain: Option<&mut Vec<u8>>,
    ) -> Result<()> {
        for _ in 0..count {
            match self {
                Self::Integers(deltas, width) => {
                    let value = deltas.next().ok_or(TRUNCATED)?.to_le_bytes();
                    if let Some(plain) = &mut plain {
                        plain.extend_from_slice(&value[..*width]);
                    }
                }
                Self::ByteArrays { prefix_lengths, suffix_lengths, suffixes, width } => {
                    let next_length = |lengths: &mut PackedDeltas| {
                        lengths.next().map(|length| length as u32 as usize)
                    };
                    let prefix_length = prefix_lengths
                        .as_deref_mut()
                        .map_or(Some(0), next_length)
                        .ok_or(TRUNCATED)?;
                    let suffix_length = next_length(suffix_lengths).ok_or(TRUNCATED)?;
                    if prefix_length > previous.len()
                        || width.is_some_and(|width| width != prefix_length + suffix_length)
                    {
                        return Err(MALFORMED);
                    }
                    previous.truncate(prefix_length);
                    previous.extend_from_slice(suffixes.get(..suffix_length).ok_or(TRUNCATED)?);
                    suffixes.advance(suffix_length);
                    if let Some(plain) = &mut plain {
                        if width.is_none() {
                            plain.extend_from_slice(&(previous.len() as u32).to_le_bytes());
                        }
                        plain.extend_from_slice(previous);
                    }
                }
            }
        }
        Ok(())
    }
}

/// A decoder for one `DELTA_BINARY_PACKED` stream of integers.
///
/// The stream has a header, which includes the first value, and then blocks. Each block has its
/// minimum delta, the bit width of each of its miniblocks, and then the miniblocks. A miniblock
/// holds bit-packed deltas, from which the minimum has been subtracted.
#[derive(Clone)]
pub struct PackedDeltas {
    /// The bytes after the current miniblock.
    rest: Bytes,
    miniblocks_per_block: usize,
    values_per_miniblock: usize,
    values_left: usize,
    /// The first value, which comes from the header. `None` once it has been returned.
    first: Option<i64>,
    previous: i64,
    min_delta: i64,
    /// The bit widths of the miniblocks that remain in the current block.
    widths: Bytes,
    miniblock: Bytes,
    /// The bit width of the current miniblock.
    width: usize,
    /// How many of the current miniblock's values have been read.
    position: usize,
}

impl PackedDeltas {
    /// Removes one stream from the front of `data`, and returns its decoder. Returns `None` if the
    /// stream is malformed or has more than `max_values` values.
    fn take_from(data: &mut Bytes, max_values: usize) -> Option<Self> {
        let mut header = &data[..];
        let mut next_count =
            || u32::try_from(varint(&mut header)?).ok().map(|count| count as usize);
        let (values_per_block, miniblocks_per_block, values_left) =
            (next_count()?, next_count()?, next_count()?);
        let values_per_miniblock = values_per_block.checked_div(miniblocks_per_block)?;
        if values_per_miniblock == 0 || values_per_miniblock % 8 != 0 || values_left > max_values {
            return None;
        }
        let first = decode_zigzag(varint(&mut header)?);
        let stream = Self {
            rest: data.slice(data.len() - header.len()..),
            miniblocks_per_block,
            values_per_miniblock,
            values_left,
            first: Some(first),
            previous: first,
            min_delta: 0,
            widths: Bytes::new(),
            miniblock: Bytes::new(),
            width: 0,
            position: values_per_miniblock,
        };
        // The stream does not store its length in bytes, so a copy walks the miniblocks to find the
        // end. The first value is in the header, and so is in no miniblock.
        let mut end = stream.clone();
        for _ in 0..values_left.saturating_sub(1).div_ceil(values_per_miniblock) {
            end.start_miniblock()?;
        }
        *data = end.rest;
        Some(stream)
    }

    /// Moves to the next miniblock. At the start of a block, this first reads the block's header.
    fn start_miniblock(&mut self) -> Option<()> {
        if self.widths.is_empty() {
            let mut header = &self.rest[..];
            self.min_delta = decode_zigzag(varint(&mut header)?);
            (header.len() >= self.miniblocks_per_block).then_some(())?;
            self.rest.advance(self.rest.len() - header.len());
            self.widths = self.rest.split_to(self.miniblocks_per_block);
        }
        self.width = Some(self.widths.get_u8().into()).filter(|&width| width <= 64)?;
        // Some writers do not pad the last miniblock to its full length.
        let bytes = (self.values_per_miniblock / 8 * self.width).min(self.rest.len());
        (self.miniblock, self.position) = (self.rest.split_to(bytes), 0);
        Some(())
    }

    /// Returns the next value, or `None` if the stream is exhausted or malformed.
    ///
    /// 32-bit values are computed in 64 bits too. The arithmetic wraps, so their low 32 bits are
    /// the same either way.
    #[inline]
    fn next(&mut self) -> Option<i64> {
        self.values_left = self.values_left.checked_sub(1)?;
        if let Some(first) = self.first.take() {
            return Some(first);
        }
        if self.position == self.values_per_miniblock {
            self.start_miniblock()?;
        }
        let bit = self.position * self.width;
        self.position += 1;
        let bytes = self.miniblock.get(bit / 8..(bit + self.width).div_ceil(8))?;
        // A little-endian read, in 128 bits because an unaligned 64-bit delta spans nine bytes.
        let window = bytes.iter().rfold(0, |window, &byte| window << 8 | u128::from(byte));
        let delta = (window >> (bit % 8)) & ((1 << self.width) - 1);
        self.previous = self.previous.wrapping_add(self.min_delta).wrapping_add(delta as i64);
        Some(self.previous)
    }
}

fn decode_zigzag(encoded: u64) -> i64 {
    (encoded >> 1) as i64 ^ -((encoded & 1) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A `DELTA_BINARY_PACKED` stream of one small value, in blocks of 128 with 4 miniblocks.
    fn one_value(value: u8) -> [u8; 5] {
        [0x80, 1, 4, 1, 2 * value]
    }

    fn read_page(prefix_length: u8, suffix: &[u8], previous: &mut Vec<u8>) -> Result<Vec<u8>> {
        let page = [&one_value(prefix_length), &one_value(suffix.len() as u8), suffix].concat();
        let decoder =
            DeltaDecoder::new(Encoding::DELTA_BYTE_ARRAY, page.into(), 1, StoredType::ByteArray)?;
        let mut plain = Vec::new();
        decoder.expect("it is a delta encoding").read(1, previous, Some(&mut plain))?;
        Ok(plain.split_off(4))
    }

    #[test]
    fn a_prefix_can_come_from_the_page_before_but_not_from_nowhere() {
        let mut previous = Vec::new();
        assert!(read_page(2, b"x", &mut previous).is_err());
        assert_eq!(read_page(0, b"abc", &mut previous).unwrap(), b"abc");
        assert_eq!(read_page(2, b"x", &mut previous).unwrap(), b"abx");
    }
}
