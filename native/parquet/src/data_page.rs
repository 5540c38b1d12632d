//! Cuts a data page into its levels and its values, and picks the decoder for the values' encoding.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;

use crate::delta::DeltaValues;
use crate::hybrid::{Hybrid, TRUNCATED};
use crate::plain::{Conversion, Stored};
use crate::{Result, ScanError};

pub const UNLISTED_ENCODING: ScanError =
    ScanError::Corrupt("a page's encoding is not one that its column lists");

/// A decompressed data page of either version of the format.
pub struct DataPage {
    /// The number of values, nulls and empty lists.
    pub entries: usize,
    pub repetitions: Bytes,
    pub definitions: Bytes,
    encoding: Encoding,
    data: Bytes,
}

/// The values of a page that are not null.
pub enum PageValues {
    /// An array, and each value's index in it. Without indices, the array has the values in order.
    RandomAccess(ArrayRef, Option<Hybrid>),
    /// A few bytes can stand for any amount of these, so they are decoded only as they are asked for.
    Sequential(Box<DeltaValues>),
}

impl DataPage {
    /// Levels that can only be zero are not stored.
    pub fn new(page: &Page, is_repeated: bool, is_optional: bool) -> Result<Self> {
        let mut data = page.buffer().clone();
        let (repetitions, definitions) = match *page {
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => (
                split_off(&mut data, rep_levels_byte_len as usize)?,
                split_off(&mut data, def_levels_byte_len as usize)?,
            ),
            Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
                let mut levels = |is_stored: bool, encoding| match encoding {
                    _ if !is_stored => Ok(Bytes::new()),
                    Encoding::RLE => length_prefixed(&mut data),
                    _ => Err(ScanError::Corrupt("a page's levels are not run-length encoded")),
                };
                (levels(is_repeated, rep_level_encoding)?, levels(is_optional, def_level_encoding)?)
            }
            Page::DictionaryPage { .. } => {
                return Err(ScanError::Corrupt("a dictionary is out of place"));
            }
        };
        let (entries, encoding) = (page.num_values() as usize, page.encoding());
        Ok(Self { entries, repetitions, definitions, encoding, data })
    }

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
                let width = split_off(&mut data, 1)?[0].into();
                (dictionary.clone(), Some(Hybrid::new(data, width, count)?))
            }
            (Encoding::RLE, _) if conversion.stored == Stored::Bits => {
                let both: ArrayRef = Arc::new(BooleanArray::from(vec![false, true]));
                (both, Some(Hybrid::new(length_prefixed(&mut data)?, 1, count)?))
            }
            (Encoding::BYTE_STREAM_SPLIT, _) => {
                let width = conversion.stored.width().ok_or(UNLISTED_ENCODING)?;
                (conversion.decode(interleave(&data, width, count)?, count)?, None)
            }
            (encoding, _) => {
                let values = DeltaValues::new(encoding, data, count, conversion.stored)?;
                return Ok(PageValues::Sequential(values.ok_or(UNLISTED_ENCODING)?.into()));
            }
        };
        Ok(PageValues::RandomAccess(values, indices))
    }
}

/// Turns `BYTE_STREAM_SPLIT`, which stores all first bytes, then all second bytes and so on, into `PLAIN`.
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

pub fn check_codes(codes: &[u32], values: &ArrayRef) -> Result<()> {
    let greatest = codes.iter().fold(0, |max, &code| code.max(max)) as usize;
    (greatest < values.len())
        .then_some(())
        .ok_or(ScanError::Corrupt("a code lies outside its dictionary"))
}

fn split_off(data: &mut Bytes, length: usize) -> Result<Bytes> {
    let fits = length <= data.len();
    fits.then(|| data.split_to(length)).ok_or(ScanError::Corrupt("a page ends too early"))
}

fn length_prefixed(data: &mut Bytes) -> Result<Bytes> {
    let length = bytes::Buf::get_u32_le(&mut split_off(data, 4)?);
    split_off(data, length as usize)
}
