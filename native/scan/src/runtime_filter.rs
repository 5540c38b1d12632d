//! The integer keys of a join's build side, as a filter for the probe side's scan.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use bellows_plan::Physical;
use bellows_vector::{pack_bits, values};

/// A range this wide gets a bit for each key in it, however few they are.
const EXACT_BITS: u64 = 1 << 21;

/// It may hold keys that were not put in, as a wide range wraps around the bitmap.
#[derive(Debug)]
pub struct RuntimeFilter {
    physical: Physical,
    min: i64,
    span: u64,
    /// A power of two of them.
    words: Vec<u32>,
}

impl RuntimeFilter {
    /// `None` unless the keys are 32-bit or 64-bit integers, and some are not null.
    pub fn new(keys: &ArrayRef, physical: Physical) -> Option<Self> {
        match physical {
            Physical::I32 => Self::of(physical, present(keys, values::<i32>(keys))),
            Physical::I64 => Self::of(physical, present(keys, values::<i64>(keys))),
            _ => None,
        }
    }

    fn of(physical: Physical, keys: impl Iterator<Item = i64> + Clone) -> Option<Self> {
        let (min, max) = (keys.clone().min()?, keys.clone().max()?);
        let span = max.abs_diff(min);
        let bits = span.saturating_add(1).min(EXACT_BITS.max(8 * keys.clone().count() as u64));
        let mut words = vec![0; bits.div_ceil(32).next_power_of_two() as usize];
        let mask = words.len() - 1;
        for offset in keys.map(|key| key.abs_diff(min) as usize) {
            words[(offset / 32) & mask] |= 1 << (offset % 32);
        }
        Some(Self { physical, min, span, words })
    }

    #[inline]
    fn contains(&self, key: i64) -> bool {
        let offset = key.wrapping_sub(self.min) as u64;
        let word = self.words[(offset / 32) as usize & (self.words.len() - 1)];
        (offset <= self.span) & (word >> (offset % 32) & 1 == 1)
    }

    /// The rows that may match.
    pub(crate) fn test(&self, keys: &ArrayRef) -> BooleanBuffer {
        let flags: Vec<u8> = match self.physical {
            Physical::I32 => {
                values::<i32>(keys).iter().map(|&key| self.contains(key.into()).into()).collect()
            }
            _ => values::<i64>(keys).iter().map(|&key| self.contains(key).into()).collect(),
        };
        let bits = pack_bits(&flags);
        keys.nulls().map_or_else(|| bits.clone(), |nulls| &bits & nulls.inner())
    }

    /// Whether a key from `low` to `high` may match.
    pub(crate) fn overlaps(&self, low: i128, high: i128) -> bool {
        let min = i128::from(self.min);
        let (low, high) = (low.max(min), high.min(min + i128::from(self.span)));
        high - low > 4096 || (low..=high).any(|key| self.contains(key as i64))
    }
}

fn present<'a, T: Copy + Into<i64>>(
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
