//! A quick hash of rows, which is the same in every process and unrelated to Spark's.

use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use bellows_plan::{DataType, Physical};
use bellows_vector::{MAX_INLINE, unpack_bits, values};

const NULL: u64 = 0x6e75_6c6c_6e75_6c6c;

fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0xd6e8_feb8_6659_fd93;
    product as u64 ^ (product >> 64) as u64
}

fn add(hashes: &mut [u64], array: &ArrayRef, words: impl Iterator<Item = u64>) {
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return hashes.iter_mut().zip(words).for_each(|(hash, word)| *hash = mix(*hash, word));
    };
    let mut valid = vec![0; hashes.len().next_multiple_of(64)];
    unpack_bits(nulls.inner(), &mut valid);
    for ((hash, word), valid) in hashes.iter_mut().zip(words).zip(valid) {
        *hash = mix(*hash, if valid != 0 { word } else { NULL });
    }
}

/// Mixes each row of the columns into its seed. Rows whose values have equal bits hash alike.
pub fn hash_rows(columns: &[ArrayRef], types: &[DataType], seeds: &mut [u64]) {
    let wide = |value: u128| mix(NULL, value as u64) ^ (value >> 64) as u64;
    for (array, data_type) in columns.iter().zip(types) {
        macro_rules! each {
            ($native:ty, $word:expr) => {
                add(seeds, array, values::<$native>(array).iter().copied().map($word))
            };
        }
        match data_type.physical() {
            Physical::Bool => add(seeds, array, array.as_boolean().values().iter().map(u64::from)),
            Physical::I8 => each!(i8, |value| value as u64),
            Physical::I16 => each!(i16, |value| value as u64),
            Physical::I32 => each!(i32, |value| value as u64),
            Physical::I64 => each!(i64, |value| value as u64),
            Physical::I128 => each!(i128, |value| wide(value as u128)),
            Physical::F32 => each!(f32, |value| value.to_bits().into()),
            Physical::F64 => each!(f64, f64::to_bits),
            Physical::Bytes => {
                let (strings, hasher) =
                    (array.as_binary_view(), foldhash::fast::FixedState::default());
                let word = |(row, &view): (usize, &u128)| match view as u32 as usize {
                    length if length <= MAX_INLINE || strings.is_null(row) => wide(view),
                    _ => hasher.hash_one(strings.value(row)),
                };
                add(seeds, array, strings.views().iter().enumerate().map(word));
            }
        }
    }
    // Once more, or the last column's high bits would barely matter.
    seeds.iter_mut().for_each(|hash| *hash = mix(*hash, NULL));
}
