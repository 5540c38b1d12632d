//! Splits a data page into its levels and its values, and picks the decoder for the values'
//! encoding.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;

use crate::delta::DeltaDecoder;
use crate::hybrid::{HybridDecoder, TRUNCATED};
use crate::plain::{Conversion, StoredType};
use crate::{Result, ScanError};

pub const UNLISTED_ENCODING: ScanError =
    ScanError::Corrupt("a page's encoding is not one that its column lists");

/// A decompressed data page, in either version 1 or version 2 of the page format.
pub struct DataPage {
    /// The number of values, nulls and empty lists.
    pub entries: usize,
    /// The repetition levels, still in the RLE/bit-packing hybrid encoding.
    pub repetitions: Bytes,
    /// The definition levels, in the same encoding.
    pub definitions: Bytes,
    encoding: Encoding,
    /// The non-null values, still in `encoding`.
    data: Bytes,
}

/// The non-null values of a page.
pub enum PageValues {
    /// An array, and the index in that array of each of the page's values. If there are no indices,
    /// the array holds the page's values in order.
    RandomAccess(ArrayRef, Option<HybridDecoder>),
    /// Delta-encoded values. A few encoded bytes can expand to any size, so these values are
    /// decoded only on demand, and in order.
    Sequential(Box<DeltaDecoder>),
}

impl DataPage {
    /// `has_repetitions` and `has_definitions` say whether the column's maximum level of that kind
    /// is above zero. Parquet does not store levels that can only be zero.
    pub fn new(page: &Page, has_repetitions: bool, has_definitions: bool) -> Result<Self> {
        let mut data = page.buffer().clone();
        let (repetitions, definitions) = match *page {
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => (
                take_bytes(&mut data, rep_levels_byte_len as usize)?,
                take_bytes(&mut data, def_levels_byte_len as usize)?,
            ),
            Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
                let mut levels = |is_stored: bool, encoding| match encoding {
                    _ if !is_stored => Ok(Bytes::new()),
                    Encoding::RLE => take_length_prefixed(&mut data),
                    _ => Err(ScanError::Corrupt("a page's levels are not run-length encoded")),
                };
                (
                    levels(has_repetitions, rep_level_encoding)?,
                    levels(has_definitions, def_level_encoding)?,
                )
            }
            Page::DictionaryPage { .. } => {
                return Err(ScanError::Corrupt("a dictionary is out of place"));
            }
        };
        let (entries, encoding) = (page.num_values() as usize, page.encoding());
        Ok(Self { entries, repetitions, definitions, encoding, data })
    }

    /// Decodes the page's `count` non-null values, or returns a decoder for them.
    pub fn values(
        &self,
        count: usize,
        conversion: Conversion,
        dictionary: Option<&ArrayRef>,
    ) -> Result<PageValues> {
        let mut data = self.data.clone();
        let (values, indices) = match (self.encoding, dictionary) {
            _ if count == 0 => (conversion.decode(Bytes::new(), 0)?, None),
            (Encoding::PLAIN, _) => (conversion.decode(data, count)?, None),
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(dictionary)) => {
                // The first byte is the bit width of the indices.
                let width = take_bytes(&mut data, 1)?[0].into();
                (dictionary.clone(), Some(HybridDecoder::new(data, width, count)?))
            }
            (Encoding::RLE, _) if conversion.stored == StoredType::Boolean => {
                // Run-length encoded booleans are read as indices into `[false, true]`.
                let booleans: ArrayRef = Arc::new(BooleanArray::from(vec![false, true]));
                (booleans, Some(HybridDecoder::new(take_length_prefixed(&mut data)?, 1, count)?))
            }
            (Encoding::BYTE_STREAM_SPLIT, _) => {
                let width = conversion.stored.width().ok_or(UNLISTED_ENCODING)?;
                (conversion.decode(interleave(&data, width, count)?, count)?, None)
            }
            (encoding, _) => {
                let values = DeltaDecoder::new(encoding, data, count, conversion.stored)?;
                return Ok(PageValues::Sequential(values.ok_or(UNLISTED_ENCODING)?.into()));
            }
        };
        Ok(PageValues::RandomAccess(values, indices))
    }
}

/// Converts `BYTE_STREAM_SPLIT` to `PLAIN`. `BYTE_STREAM_SPLIT` stores the first byte of every
/// value, then the second byte of every value, and so on.
fn interleave(streams: &[u8], width: usize, count: usize) -> Result<Bytes> {
    if streams.len() != width * count {
        return Err(TRUNCATED);
    }
    let mut plain = vec![0; streams.len()];
    for (byte, stream) in streams.chunks_exact(count).enumerate() {
        plain[byte..].iter_mut().step_by(width).zip(stream).for_each(|(to, from)| *to = *from);
    }
    Ok(plain.into())
}

/// Fails if any of `indices` is out of range for `values`.
pub fn check_indices(indices: &[u32], values: &ArrayRef) -> Result<()> {
    let max_index = indices.iter().fold(0, |max, &index| index.max(max)) as usize;
    (max_index < values.len())
        .then_some(())
        .ok_or(ScanError::Corrupt("a dictionary index is out of range"))
}

/// Removes and returns the first `length` bytes of `data`.
fn take_bytes(data: &mut Bytes, length: usize) -> Result<Bytes> {
    let fits = length <= data.len();
    fits.then(|| data.split_to(length)).ok_or(ScanError::Corrupt("a page ends too early"))
}

/// Removes a 4-byte length from the front of `data`, and then removes and returns that many bytes.
fn take_length_prefixed(data: &mut Bytes) -> Result<Bytes> {
    let length = bytes::Buf::get_u32_le(&mut take_bytes(data, 4)?);
    take_bytes(data, length as usize)
}
