//! The two inner loops of dictionary decoding, in AVX2, which the x86-64 library is built to assume.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

/// Eight values of up to this width each lie within four bytes.
const MAX_WIDTH: usize = 25;

/// Unpacks groups of eight values of `width` bits, as many as can be done without reading past
/// `packed`. Returns how many values that was.
pub fn unpack(packed: &[u8], width: usize, out: &mut [u32]) -> usize {
    const LANES: [([u8; 32], [u32; 8]); MAX_WIDTH + 1] = {
        let mut table = [([0; 32], [0; 8]); MAX_WIDTH + 1];
        let mut index = 0;
        while index < 32 * (MAX_WIDTH + 1) {
            let (width, value, byte) = (index / 32, index % 32 / 4, index % 4);
            // The upper four values are loaded from the byte in which they begin.
            let bit = value * width - if value < 4 { 0 } else { width / 2 * 8 };
            table[width].0[4 * value + byte] = (bit / 8 + byte) as u8;
            table[width].1[value] = (bit % 8) as u32;
            index += 1;
        }
        table
    };
    if !(1..=MAX_WIDTH).contains(&width) || packed.len() < 32 {
        return 0;
    }
    let groups = (out.len() / 8).min((packed.len() - 32) / width + 1);
    // SAFETY: group `g` reads at most 32 bytes from `g * width`, and writes 8 values from `8 * g`.
    // `groups` keeps both inside their slices.
    unsafe {
        let bytes = _mm256_loadu_si256(LANES[width].0.as_ptr().cast());
        let shifts = _mm256_loadu_si256(LANES[width].1.as_ptr().cast());
        let mask = _mm256_set1_epi32((1 << width) - 1);
        for group in 0..groups {
            let low = packed.as_ptr().add(group * width);
            let loaded = _mm256_loadu2_m128i(low.add(width / 2).cast(), low.cast());
            let values = _mm256_srlv_epi32(_mm256_shuffle_epi8(loaded, bytes), shifts);
            _mm256_storeu_si256(
                out.as_mut_ptr().add(8 * group).cast(),
                _mm256_and_si256(values, mask),
            );
        }
    }
    8 * groups
}

/// Deals `dense` out to the set bits of `masks`, eight rows a byte, and zero to the others.
/// `dense` must have eight values to spare.
pub fn spread(dense: &[u32], masks: &[u8], out: &mut [u32]) {
    static SOURCES: [[i32; 8]; 256] = {
        let mut table = [[-1; 8]; 256];
        let mut index = 0usize;
        while index < 256 * 8 {
            let (mask, bit) = (index / 8, index % 8);
            if mask >> bit & 1 == 1 {
                table[mask][bit] = (mask & ((1 << bit) - 1)).count_ones() as i32;
            }
            index += 1;
        }
        table
    };
    let mut used = 0;
    for (eight, &mask) in out.as_chunks_mut::<8>().0.iter_mut().zip(masks) {
        let next = &dense[used..used + 8];
        // SAFETY: each load and the store is of a slice of eight 32-bit values.
        unsafe {
            let sources = _mm256_loadu_si256(SOURCES[usize::from(mask)].as_ptr().cast());
            let dealt =
                _mm256_permutevar8x32_epi32(_mm256_loadu_si256(next.as_ptr().cast()), sources);
            let kept = _mm256_andnot_si256(_mm256_srai_epi32::<31>(sources), dealt);
            _mm256_storeu_si256(eight.as_mut_ptr().cast(), kept);
        }
        used += mask.count_ones() as usize;
    }
}
