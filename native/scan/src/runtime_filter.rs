//! Runtime filters: the integer keys of a join's build side, used to filter the probe side's scan.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use bellows_plan::PhysicalType;
use bellows_vector::{pack_bits, values};

/// A key range gets one bit for each possible key if it is up to this wide, or takes up to
/// [`MAX_EXACT_BITS_PER_KEY`]. A wider range gets this many bits or eight for each key, whichever is
/// more.
const EXACT_BITS: u64 = 1 << 21;
const MAX_EXACT_BITS_PER_KEY: u64 = 128;
/// A filter's memory is not reserved, so being exact may take no more than this.
const MAX_EXACT_BITS: u64 = 1 << 26;
/// [`RuntimeFilter::overlaps`] tests the keys of an interval one by one. If the interval is wider
/// than this, it reports an overlap without testing.
const MAX_TESTED_RANGE: i128 = 4096;

/// A bitmap of keys, indexed by each key's offset from the smallest key.
///
/// The filter can give false positives, as offsets wrap around when the key range is wider than the
/// bitmap. It never gives false negatives.
#[derive(Debug)]
pub struct RuntimeFilter {
    physical: PhysicalType,
    min: i64,
    /// The largest key minus `min`.
    span: u64,
    /// The bitmap. The number of words is a power of two, so that a mask wraps an offset.
    words: Vec<u32>,
}

impl RuntimeFilter {
    /// Returns `None` unless the keys are 32-bit or 64-bit integers and at least one is not null.
    pub fn new(keys: &ArrayRef, physical: PhysicalType) -> Option<Self> {
        match physical {
            PhysicalType::I32 => {
                Self::from_keys(physical, non_null_keys(keys, values::<i32>(keys)))
            }
            PhysicalType::I64 => {
                Self::from_keys(physical, non_null_keys(keys, values::<i64>(keys)))
            }
            _ => None,
        }
    }

    fn from_keys(physical: PhysicalType, keys: impl Iterator<Item = i64> + Clone) -> Option<Self> {
        let (min, max) = (keys.clone().min()?, keys.clone().max()?);
        let span = max.abs_diff(min);
        let count = keys.clone().count() as u64;
        let is_exact = span < (MAX_EXACT_BITS_PER_KEY * count).clamp(EXACT_BITS, MAX_EXACT_BITS);
        let bits = if is_exact { span + 1 } else { EXACT_BITS.max(8 * count) };
        let mut words = vec![0; bits.div_ceil(32).next_power_of_two() as usize];
        let mask = words.len() - 1;
        for offset in keys.map(|key| key.abs_diff(min) as usize) {
            words[(offset / 32) & mask] |= 1 << (offset % 32);
        }
        Some(Self { physical, min, span, words })
    }

    #[inline]
    fn contains(&self, key: i64) -> bool {
        // A key below `min` wraps to an offset above `span`, so one comparison checks both ends.
        let offset = key.wrapping_sub(self.min) as u64;
        let word = self.words[(offset / 32) as usize & (self.words.len() - 1)];
        (offset <= self.span) & (word >> (offset % 32) & 1 == 1)
    }

    /// Returns a bitmap of the rows whose key may be on the build side. A null key never matches.
    pub(crate) fn evaluate(&self, keys: &ArrayRef) -> BooleanBuffer {
        let flags: Vec<u8> = match self.physical {
            PhysicalType::I32 => {
                values::<i32>(keys).iter().map(|&key| self.contains(key.into()).into()).collect()
            }
            _ => values::<i64>(keys).iter().map(|&key| self.contains(key).into()).collect(),
        };
        let bits = pack_bits(&flags);
        keys.nulls().map_or_else(|| bits.clone(), |nulls| &bits & nulls.inner())
    }

    /// Whether the build side may have a key in `low..=high`.
    pub(crate) fn overlaps(&self, low: i128, high: i128) -> bool {
        let min = i128::from(self.min);
        let (low, high) = (low.max(min), high.min(min + i128::from(self.span)));
        high - low > MAX_TESTED_RANGE || (low..=high).any(|key| self.contains(key as i64))
    }
}

fn non_null_keys<'a, T: Copy + Into<i64>>(
    array: &'a ArrayRef,
    values: &'a [T],
) -> impl Iterator<Item = i64> + Clone {
    let nulls = array.nulls();
    let rows = values
        .iter()
        .enumerate()
        .filter(move |(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(*row)));
    rows.map(|(_, &value)| value.into())
}
