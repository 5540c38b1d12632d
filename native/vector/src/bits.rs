//! Converts bitmaps to and from one byte per row, and to selection vectors, eight rows at a time.

use arrow_buffer::{BooleanBuffer, Buffer};

/// Packs one byte per row into a bitmap. Every byte must be zero or one.
pub fn pack_bits(bytes: &[u8]) -> BooleanBuffer {
    // The multiplication collects the low bit of each of the eight bytes in the product's top byte.
    let pack = |eight: [u8; 8]| {
        (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let (chunks, rest) = bytes.as_chunks::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let packed: Vec<u8> = chunks.iter().chain([&last]).map(|eight| pack(*eight)).collect();
    BooleanBuffer::new(Buffer::from_vec(packed), 0, bytes.len())
}

/// Writes each bit as a byte that is zero or one. The length of `bytes` must be at least the number
/// of bits, rounded up to a multiple of 64.
pub fn unpack_bits(bits: &BooleanBuffer, bytes: &mut [u8]) {
    // For each byte value, its eight bits as eight bytes.
    const UNPACKED: [[u8; 8]; 256] = {
        let mut table = [[0; 8]; 256];
        let mut index = 0;
        while index < 256 * 8 {
            table[index / 8][index % 8] = ((index / 8) >> (index % 8)) as u8 & 1;
            index += 1;
        }
        table
    };
    let (blocks, _) = bytes[..bits.len().next_multiple_of(64)].as_chunks_mut::<64>();
    for (block, word) in blocks.iter_mut().zip(bits.bit_chunks().iter_padded()) {
        for (eight, byte) in block.as_chunks_mut::<8>().0.iter_mut().zip(word.to_le_bytes()) {
            *eight = UNPACKED[usize::from(byte)];
        }
    }
}

/// Returns the positions of the set bits, as a selection vector.
pub fn set_bit_positions(bits: &BooleanBuffer) -> Vec<u32> {
    // For each byte value, the positions of its set bits, followed by unused entries.
    const POSITIONS: [[u32; 8]; 256] = {
        let mut table = [[0; 8]; 256];
        let mut index = 0usize;
        while index < 256 * 8 {
            let (byte, bit) = (index / 8, index % 8);
            // A bit's position is stored at the index that equals the number of set bits below it.
            // A clear bit is stored too, but the next set bit overwrites it, or else it is unused.
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u32;
            index += 1;
        }
        table
    };
    let count = bits.count_set_bits();
    // With under one set bit per byte, visit only the set bits.
    if count * 8 < bits.len() {
        let mut rows = Vec::with_capacity(count);
        rows.extend(bits.set_indices_u32());
        return rows;
    }
    // Always write eight positions per byte, and advance only past the valid ones. This leaves no
    // branch to mispredict.
    let mut rows = vec![0; count + 8];
    let (mut found, mut base_row) = (0, 0);
    for word in bits.bit_chunks().iter_padded() {
        for byte in word.to_le_bytes() {
            let positions = POSITIONS[usize::from(byte)].map(|bit| base_row + bit);
            rows[found..found + 8].copy_from_slice(&positions);
            found += byte.count_ones() as usize;
            base_row += 8;
        }
    }
    rows.truncate(count);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_survive_at_any_offset_and_length() {
        let bits = BooleanBuffer::collect_bool(200, |row| row * row % 7 < 3);
        for (offset, length) in [(0, 0), (0, 64), (3, 1), (5, 130), (64, 136)] {
            let slice = bits.slice(offset, length);
            let mut bytes = [9; 256];
            unpack_bits(&slice, &mut bytes);
            assert_eq!(bytes[..length], slice.iter().map(u8::from).collect::<Vec<_>>());
            assert_eq!(set_bit_positions(&slice), slice.set_indices_u32().collect::<Vec<_>>());
            assert_eq!(pack_bits(&bytes[..length]), slice);
        }
    }
}
