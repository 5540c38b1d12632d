//! Portable versions of the functions in `simd.rs`, for targets other than x86-64.

/// Unpacks nothing and returns zero, which leaves every value to the caller's scalar loop.
pub fn unpack(_packed: &[u8], _width: usize, _out: &mut [u32]) -> usize {
    0
}

/// Copies the values of `dense`, in order, to the rows of `out` whose bit is set in `masks`. The
/// other rows get zero.
pub fn expand(dense: &[u32], masks: &[u8], out: &mut [u32]) {
    let mut consumed = 0;
    for (out_group, &mask) in out.as_chunks_mut::<8>().0.iter_mut().zip(masks) {
        for (bit, slot) in out_group.iter_mut().enumerate() {
            let is_set = mask >> bit & 1;
            // Multiplying by the bit zeroes the other rows without a branch.
            *slot = dense[consumed] * u32::from(is_set);
            consumed += usize::from(is_set);
        }
    }
}
