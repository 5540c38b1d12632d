//! What `simd.rs` does, for a processor without AVX2.

/// Leaves every value to the caller's own loop.
pub fn unpack(_packed: &[u8], _width: usize, _out: &mut [u32]) -> usize {
    0
}

pub fn spread(dense: &[u32], masks: &[u8], out: &mut [u32]) {
    let mut used = 0;
    for (eight, &mask) in out.as_chunks_mut::<8>().0.iter_mut().zip(masks) {
        for (bit, slot) in eight.iter_mut().enumerate() {
            let is_set = mask >> bit & 1;
            *slot = dense[used] * u32::from(is_set);
            used += usize::from(is_set);
        }
    }
}
