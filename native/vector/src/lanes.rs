//! Reads many strings side by side, one in each SIMD lane, for hash functions whose steps on one
//! string cannot overlap.

use arrow_array::{Array, BinaryViewArray};

use crate::MAX_INLINE;

pub const LANES: usize = 16;

/// One word for each lane. Loops over such arrays compile to vector instructions.
pub type Lanes = [u32; LANES];

/// The strings of up to [`LANES`] consecutive rows. Any other lanes have empty strings.
pub struct StringLanes<'a> {
    pub lengths: Lanes,
    /// Each string, followed by whatever else is in its buffer.
    starts: [&'a [u8]; LANES],
}

impl<'a> StringLanes<'a> {
    /// Takes the rows from `first` on. A null row gets any string.
    #[inline]
    pub fn new(strings: &'a BinaryViewArray, first: usize) -> Self {
        let (mut lengths, mut starts) = ([0; LANES], [&[0; 32][..]; LANES]);
        let (views, buffers) = (&strings.views()[..], strings.data_buffers());
        let view_bytes: &[u8] = bytemuck::cast_slice(views);
        for (lane, row) in (first..strings.len()).take(LANES).enumerate() {
            let view = views[row];
            lengths[lane] = view as u32;
            starts[lane] = if view as u32 as usize <= MAX_INLINE {
                &view_bytes[16 * row + 4..]
            } else {
                &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..]
            };
        }
        Self { lengths, starts }
    }

    /// Returns eight little-endian words of every string, from byte `offset` on. The bytes past a
    /// string's end are arbitrary.
    #[inline(always)]
    pub fn words(&self, offset: usize) -> [Lanes; 8] {
        let mut words = [[0; LANES]; 8];
        for first in [0, 8] {
            let mut rows = [[0; 32]; 8];
            for (row, start) in rows.iter_mut().zip(&self.starts[first..]) {
                match start.get(offset..offset + 32) {
                    Some(bytes) => row.copy_from_slice(bytes),
                    None => *row = padded(start.get(offset..).unwrap_or_default()),
                }
            }
            for (lanes, column) in words.iter_mut().zip(transposed(rows)) {
                lanes[first..first + 8].copy_from_slice(&column);
            }
        }
        words
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; 32] {
    let mut padded = [0; 32];
    padded[..bytes.len()].copy_from_slice(bytes);
    padded
}

/// Turns eight rows of eight words into eight columns.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
fn transposed(rows: [[u8; 32]; 8]) -> [[u32; 8]; 8] {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    // SAFETY: the x86-64 library requires AVX2, and all three types are 256 plain bytes.
    unsafe {
        let rows = transmute::<[[u8; 32]; 8], [__m256i; 8]>(rows);
        // Each step interleaves pairs of vectors, in units of twice the size of the step before.
        let pairs = [0, 2, 4, 6].map(|at| {
            [
                _mm256_unpacklo_epi32(rows[at], rows[at + 1]),
                _mm256_unpackhi_epi32(rows[at], rows[at + 1]),
            ]
        });
        let [upper, lower] = [0, 2].map(|at| {
            let ([a, b], [c, d]) = (pairs[at], pairs[at + 1]);
            [
                _mm256_unpacklo_epi64(a, c),
                _mm256_unpackhi_epi64(a, c),
                _mm256_unpacklo_epi64(b, d),
                _mm256_unpackhi_epi64(b, d),
            ]
        });
        transmute::<[__m256i; 8], [[u32; 8]; 8]>(std::array::from_fn(|column| match column {
            ..4 => _mm256_permute2x128_si256::<0x20>(upper[column], lower[column]),
            _ => _mm256_permute2x128_si256::<0x31>(upper[column - 4], lower[column - 4]),
        }))
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn transposed(rows: [[u8; 32]; 8]) -> [[u32; 8]; 8] {
    std::array::from_fn(|column| rows.map(|row| u32::from_le_bytes(row.as_chunks().0[column])))
}
