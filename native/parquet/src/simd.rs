//! AVX2 versions of the two inner loops of dictionary decoding. The x86-64 library is compiled to
//! require AVX2, so there is no check at run time.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

/// The widest value that always lies within four bytes, at whichever bit of a byte it starts.
const MAX_WIDTH: usize = 25;

/// Unpacks values of `width` bits into `out`, in groups of eight. Stops before a group that would
/// read past the end of `packed` or not fit in `out`. Returns the number of values unpacked.
pub fn unpack(packed: &[u8], width: usize, out: &mut [u32]) -> usize {
    // For each width: the byte shuffle that moves each value into its own 32-bit lane, and the
    // right shift that then aligns the value.
    const LANES: [([u8; 32], [u32; 8]); MAX_WIDTH + 1] = {
        let mut table = [([0; 32], [0; 8]); MAX_WIDTH + 1];
        let mut index = 0;
        while index < 32 * (MAX_WIDTH + 1) {
            let (width, value, byte) = (index / 32, index % 32 / 4, index % 4);
            // The upper four values use a second 128-bit load, which starts at the byte where the
            // fifth value begins.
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
    // A group of eight values takes exactly `width` bytes.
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

/// Copies the values of `dense`, in order, to the rows of `out` whose bit is set in `masks`. The
/// other rows get zero.
///
/// Each byte of `masks` covers eight rows. `dense` must end with eight values of padding.
pub fn expand(dense: &[u32], masks: &[u8], out: &mut [u32]) {
    // For each mask and each of its eight rows: which of the next values the row takes, or -1 for a
    // row whose bit is clear.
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
    let mut consumed = 0;
    for (out_group, &mask) in out.as_chunks_mut::<8>().0.iter_mut().zip(masks) {
        let next = &dense[consumed..consumed + 8];
        // SAFETY: both loads and the store access slices of exactly eight 32-bit values.
        unsafe {
            let sources = _mm256_loadu_si256(SOURCES[usize::from(mask)].as_ptr().cast());
            let permuted =
                _mm256_permutevar8x32_epi32(_mm256_loadu_si256(next.as_ptr().cast()), sources);
            // The shift is all ones only where the source is -1, so this zeroes those rows.
            let masked = _mm256_andnot_si256(_mm256_srai_epi32::<31>(sources), permuted);
            _mm256_storeu_si256(out_group.as_mut_ptr().cast(), masked);
        }
        consumed += mask.count_ones() as usize;
    }
}
