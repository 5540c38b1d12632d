//! MD5 (RFC 1321) of many strings at once. Each step of one digest waits for the step before, so
//! computing a digest in every SIMD lane is several times faster than the `md-5` crate's one.

use std::sync::LazyLock;

use arrow_array::{Array, BinaryViewArray};
use bellows_vector::lanes::{LANES, Lanes, StringLanes};
use md5::{Digest, Md5};

/// The constant that each of the 64 steps adds: the first 32 bits of the fraction of a sine.
static SINES: LazyLock<[u32; 64]> = LazyLock::new(|| {
    std::array::from_fn(|step| (libm::sin(step as f64 + 1.0).abs() * (1u64 << 32) as f64) as u32)
});

/// Returns the digest of each row. A null row gets any digest.
pub fn digests(strings: &BinaryViewArray) -> Vec<[u8; 16]> {
    let mut digests = Vec::with_capacity(strings.len().next_multiple_of(LANES));
    for first in (0..strings.len()).step_by(LANES) {
        let lanes = StringLanes::new(strings, first);
        // A message is padded with at least one byte, and ends with its eight-byte length.
        let blocks = lanes.lengths.map(|length| ((u64::from(length) + 8) / 64 + 1) as u32);
        let most = blocks.into_iter().fold(0, u32::max);
        // The lanes take as long as their longest message.
        if blocks.iter().sum::<u32>() < 4 * most {
            let rows = first..strings.len().min(first + LANES);
            digests.extend(rows.map(|row| <[u8; 16]>::from(Md5::digest(strings.value(row)))));
            continue;
        }
        let mut state =
            [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476].map(|word: u32| [word; LANES]);
        for block in 0..most {
            let added = rounds(state, &padded_block(&lanes, &blocks, block));
            for (words, added) in state.iter_mut().zip(added) {
                for lane in 0..LANES {
                    words[lane] = words[lane].wrapping_add(if block < blocks[lane] {
                        added[lane]
                    } else {
                        0
                    });
                }
            }
        }
        let digest =
            |lane: usize| state.map(|words| words[lane].to_le_bytes()).as_flattened().try_into();
        digests.extend(
            (0..LANES).map(|lane| -> [u8; 16] { digest(lane).expect("there are four words") }),
        );
    }
    digests.truncate(strings.len());
    digests
}

/// Returns the 16 words of one block of each padded message. `blocks` has the messages' block counts.
#[inline(always)]
fn padded_block(strings: &StringLanes, blocks: &Lanes, block: u32) -> [Lanes; 16] {
    let (start, mut words) = (64 * block as usize, [[0; LANES]; 16]);
    words[..8].copy_from_slice(&strings.words(start));
    words[8..].copy_from_slice(&strings.words(start + 32));
    for (index, words) in (16 * block..).zip(&mut words) {
        for (word, length) in words.iter_mut().zip(strings.lengths) {
            // The padding is the byte 0x80, and then zeros.
            let bits = 8 * (length % 4);
            let last = *word & ((1 << bits) - 1) | 0x80 << bits;
            let padding = if index == length / 4 { last } else { 0 };
            *word = if index < length / 4 { *word } else { padding };
        }
    }
    for lane in 0..LANES {
        let length = if block + 1 == blocks[lane] { strings.lengths[lane] } else { 0 };
        words[14][lane] |= length << 3;
        words[15][lane] |= length >> 29;
    }
    words
}

/// Runs the four rounds on one block, and returns what they add to the state.
#[inline(always)]
fn rounds(state: [Lanes; 4], words: &[Lanes; 16]) -> [Lanes; 4] {
    let (sines, _) = SINES.as_chunks();
    let state =
        round(state, (words, 0, 1), &sines[0], [7, 12, 17, 22], |b, c, d| d ^ (b & (c ^ d)));
    let state = round(state, (words, 1, 5), &sines[1], [5, 9, 14, 20], |b, c, d| c ^ (d & (b ^ c)));
    let state = round(state, (words, 5, 3), &sines[2], [4, 11, 16, 23], |b, c, d| b ^ c ^ d);
    round(state, (words, 0, 7), &sines[3], [6, 10, 15, 21], |b, c, d| c ^ (b | !d))
}

/// Runs 16 steps. They take the words from `first` on, `stride` apart, and wrap around.
#[inline(always)]
fn round(
    [mut a, mut b, mut c, mut d]: [Lanes; 4],
    (words, first, stride): (&[Lanes; 16], usize, usize),
    sines: &[u32; 16],
    rotations: [u32; 4],
    mix: impl Fn(u32, u32, u32) -> u32,
) -> [Lanes; 4] {
    for group in 0..4 {
        for (within, rotation) in rotations.into_iter().enumerate() {
            let step = 4 * group + within;
            let word = &words[(first + stride * step) % 16];
            for lane in 0..LANES {
                let sum = a[lane].wrapping_add(sines[step]).wrapping_add(word[lane]);
                let sum = sum.wrapping_add(mix(b[lane], c[lane], d[lane]));
                a[lane] = b[lane].wrapping_add(sum.rotate_left(rotation));
            }
            [a, b, c, d] = [d, a, b, c];
        }
    }
    [a, b, c, d]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_has_the_digest_of_the_crate() {
        let text: Vec<u8> = (0..9000u32).map(|n| (n * n / 7) as u8).collect();
        let lengths = (0..300).chain([8000, 1]).chain((0..301).map(|n| n * 37 % 200));
        let strings =
            BinaryViewArray::from_iter_values(lengths.map(|length| &text[length / 9..][..length]));
        let expected = strings.bytes_iter().map(|bytes| <[u8; 16]>::from(Md5::digest(bytes)));
        assert_eq!(digests(&strings), expected.collect::<Vec<_>>());
    }
}
