//! Decodes Parquet's three delta encodings into `PLAIN`, a few values at a time.
//!
//! The `parquet` crate's decoders allocate by the counts in a page's header, so a damaged page could
//! exhaust memory. These hold only the page and the last value.

use bytes::{Buf, Bytes};
use parquet::basic::Encoding;

use crate::hybrid::TRUNCATED;
use crate::limits::varint;
use crate::plain::Stored;
use crate::{Result, ScanError};

const MALFORMED: ScanError = ScanError::Corrupt("a delta-encoded page is malformed");

pub enum DeltaValues {
    /// `DELTA_BINARY_PACKED`, of integers that are this many bytes wide.
    Integers(PackedDeltas, usize),
    /// `DELTA_LENGTH_BYTE_ARRAY`, or with prefixes `DELTA_BYTE_ARRAY`.
    ByteArrays {
        /// How many bytes each value shares with the one before it.
        prefix_lengths: Option<Box<PackedDeltas>>,
        suffix_lengths: PackedDeltas,
        suffixes: Bytes,
        last: Vec<u8>,
        /// The length of every value, in a `FIXED_LEN_BYTE_ARRAY` column.
        width: Option<usize>,
    },
}

impl DeltaValues {
    /// `None` if this is not a delta encoding for the type.
    pub fn new(
        encoding: Encoding,
        mut data: Bytes,
        count: usize,
        stored: Stored,
    ) -> Result<Option<Self>> {
        use Stored::*;
        let width = stored.width();
        let mut next_stream = || PackedDeltas::split_off(&mut data, count).ok_or(MALFORMED);
        let prefix_lengths = match (encoding, stored, width) {
            (
                Encoding::DELTA_BINARY_PACKED,
                Int32 | Unsigned32 | Int64 | Unsigned64 | Millis,
                Some(width),
            ) => {
                return Ok(Some(Self::Integers(next_stream()?, width)));
            }
            (Encoding::DELTA_LENGTH_BYTE_ARRAY, Strings, _) => None,
            (Encoding::DELTA_BYTE_ARRAY, Strings | BigEndian(_), _) => Some(next_stream()?.into()),
            _ => return Ok(None),
        };
        let suffix_lengths = next_stream()?;
        Ok(Some(Self::ByteArrays {
            prefix_lengths,
            suffix_lengths,
            suffixes: data,
            last: Vec::new(),
            width,
        }))
    }

    /// Appends the next `count` values to `plain`, or skips them if there is none.
    pub fn read(&mut self, count: usize, mut plain: Option<&mut Vec<u8>>) -> Result<()> {
        for _ in 0..count {
            match self {
                Self::Integers(deltas, width) => {
                    let value = deltas.next().ok_or(TRUNCATED)?.to_le_bytes();
                    if let Some(plain) = &mut plain {
                        plain.extend_from_slice(&value[..*width]);
                    }
                }
                Self::ByteArrays { prefix_lengths, suffix_lengths, suffixes, last, width } => {
                    let length = |lengths: &mut PackedDeltas| {
                        lengths.next().map(|length| length as u32 as usize)
                    };
                    let shared =
                        prefix_lengths.as_deref_mut().map_or(Some(0), length).ok_or(TRUNCATED)?;
                    let added = length(suffix_lengths).ok_or(TRUNCATED)?;
                    if shared > last.len() || width.is_some_and(|width| width != shared + added) {
                        return Err(MALFORMED);
                    }
                    last.truncate(shared);
                    last.extend_from_slice(suffixes.get(..added).ok_or(TRUNCATED)?);
                    suffixes.advance(added);
                    if let Some(plain) = &mut plain {
                        if width.is_none() {
                            plain.extend_from_slice(&(last.len() as u32).to_le_bytes());
                        }
                        plain.extend_from_slice(last);
                    }
                }
            }
        }
        Ok(())
    }
}

/// A `DELTA_BINARY_PACKED` stream. After its header, each block has a minimum delta, the bit width of
/// each of its miniblocks, and then the miniblocks of deltas above that minimum.
#[derive(Clone)]
pub struct PackedDeltas {
    /// What follows the current miniblock.
    rest: Bytes,
    miniblocks_per_block: usize,
    values_per_miniblock: usize,
    values_left: usize,
    /// The header's value, until it has been returned.
    first: Option<i64>,
    last: i64,
    min_delta: i64,
    /// The bit widths of the current block's later miniblocks.
    widths: Bytes,
    miniblock: Bytes,
    width: usize,
    /// How many of the current miniblock's values have been read.
    position: usize,
}

impl PackedDeltas {
    /// Takes a stream of at most `max_values` off the front of `data`.
    fn split_off(data: &mut Bytes, max_values: usize) -> Option<Self> {
        let mut header = &data[..];
        let mut number = || u32::try_from(varint(&mut header)?).ok().map(|number| number as usize);
        let (values_per_block, miniblocks_per_block, values_left) =
            (number()?, number()?, number()?);
        let values_per_miniblock = values_per_block.checked_div(miniblocks_per_block)?;
        if values_per_miniblock == 0 || values_per_miniblock % 8 != 0 || values_left > max_values {
            return None;
        }
        let first = zigzag(varint(&mut header)?);
        let stream = Self {
            rest: data.slice(data.len() - header.len()..),
            miniblocks_per_block,
            values_per_miniblock,
            values_left,
            first: Some(first),
            last: first,
            min_delta: 0,
            widths: Bytes::new(),
            miniblock: Bytes::new(),
            width: 0,
            position: values_per_miniblock,
        };
        let mut end = stream.clone();
        for _ in 0..values_left.saturating_sub(1).div_ceil(values_per_miniblock) {
            end.start_miniblock()?;
        }
        *data = end.rest;
        Some(stream)
    }

    fn start_miniblock(&mut self) -> Option<()> {
        if self.widths.is_empty() {
            let mut header = &self.rest[..];
            self.min_delta = zigzag(varint(&mut header)?);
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

    /// 32-bit values are computed in 64 bits too. Their low half is the same either way.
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
        let window = bytes.iter().rfold(0, |window, &byte| window << 8 | u128::from(byte));
        let delta = (window >> (bit % 8)) & ((1 << self.width) - 1);
        self.last = self.last.wrapping_add(self.min_delta).wrapping_add(delta as i64);
        Some(self.last)
    }
}

fn zigzag(encoded: u64) -> i64 {
    (encoded >> 1) as i64 ^ -((encoded & 1) as i64)
}
