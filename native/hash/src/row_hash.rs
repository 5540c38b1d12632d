//! A fast hash of whole rows. It gives the same result in every process, and is unrelated to
//! Spark's hash functions.

use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::{MAX_INLINE, unpack_bits, values};

/// The word that is hashed in place of a null ("nullnull" in ASCII). Also used as an arbitrary
/// constant.
const NULL: u64 = 0x6e75_6c6c_6e75_6c6c;

fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0xd6e8_feb8_6659_fd93;
    product as u64 ^ (product >> 64) as u64
}

/// Mixes one word per row into `hashes`, with [`NULL`] for the rows where `array` is null.
fn mix_column(hashes: &mut [u64], array: &ArrayRef, words: impl Iterator<Item = u64>) {
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return hashes.iter_mut().zip(words).for_each(|(hash, word)| *hash = mix(*hash, word));
    };
    let mut valid = vec![0; hashes.len().next_multiple_of(64)];
    unpack_bits(nulls.inner(), &mut valid);
    for ((hash, word), valid) in hashes.iter_mut().zip(words).zip(valid) {
        *hash = mix(*hash, if valid != 0 { word } else { NULL });
    }
}

/// Mixes the values of each row into that row's entry of `seeds`, which then holds the row's hash.
/// Rows with equal seeds and bitwise equal values get equal hashes.
pub fn hash_rows(columns: &[ArrayRef], types: &[DataType], seeds: &mut [u64]) {
    let fold_to_word = |value: u128| mix(NULL, value as u64) ^ (value >> 64) as u64;
    for (array, data_type) in columns.iter().zip(types) {
        macro_rules! mix_fixed_width {
            ($native:ty, $word:expr) => {
                mix_column(seeds, array, values::<$native>(array).iter().copied().map($word))
            };
        }
        match data_type.physical() {
            PhysicalType::Bool => {
                mix_column(seeds, array, array.as_boolean().values().iter().map(u64::from))
            }
            PhysicalType::I8 => mix_fixed_width!(i8, |value| value as u64),
            PhysicalType::I16 => mix_fixed_width!(i16, |value| value as u64),
            PhysicalType::I32 => mix_fixed_width!(i32, |value| value as u64),
            PhysicalType::I64 => mix_fixed_width!(i64, |value| value as u64),
            PhysicalType::I128 => mix_fixed_width!(i128, |value| fold_to_word(value as u128)),
            PhysicalType::F32 => mix_fixed_width!(f32, |value| value.to_bits().into()),
            PhysicalType::F64 => mix_fixed_width!(f64, f64::to_bits),
            PhysicalType::Bytes => {
                let (strings, hasher) =
                    (array.as_binary_view(), foldhash::fast::FixedState::default());
                // A view's lowest 32 bits are its length. A short string is wholly inside its view.
                let word = |(row, &view): (usize, &u128)| match view as u32 as usize {
                    length if length <= MAX_INLINE || strings.is_null(row) => fold_to_word(view),
                    _ => hasher.hash_one(strings.value(row)),
                };
                mix_column(seeds, array, strings.views().iter().enumerate().map(word));
            }
        }
    }
    // Without a final round, the high bits of the last column would barely affect the hash.
    seeds.iter_mut().for_each(|hash| *hash = mix(*hash, NULL));
}
