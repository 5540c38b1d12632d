//! Encodes the integers of a column block, as bit-packed deltas from their minimum.
//!
//! The encoding is a tag byte, the minimum as a zigzag varint, and the deltas. The low six bits of
//! the tag give the deltas' width. If the tag has [`HAS_RUNS`], a value that repeats in consecutive
//! rows is stored once, and a bitmap before the deltas marks the first row of each run.

use crate::cursor::{CorruptBlock, take_bytes};

/// The bits of a tag that give the deltas' width.
pub const WIDTH_BITS: u8 = 0x3f;
const HAS_RUNS: u8 = 0x40;
/// The widest delta that always lies within eight bytes, at whichever bit of a byte it starts.
const MAX_PACKED_WIDTH: usize = 56;
/// The tag's code for wider deltas, which take 64 bits each.
const UNPACKED: u8 = MAX_PACKED_WIDTH as u8 + 1;

/// Appends `values`, which it may overwrite. The top bit of the tag is left for the caller.
pub fn put(values: &mut [i64], block: &mut Vec<u8>) {
    let first = values.first().copied().unwrap_or(0);
    let (min, max) = values.iter().fold((first, first), |(min, max), &v| (min.min(v), max.max(v)));
    let width = 64 - max.abs_diff(min).leading_zeros() as usize;
    let repeats = values.iter().zip(values.iter().skip(1)).filter(|(a, b)| a == b).count();
    // Runs cost a bit for each row, and take longer to decode. So they must save a quarter.
    let has_runs = repeats * width > values.len() * (1 + width / 4);
    block.push((width as u8).min(UNPACKED) | if has_runs { HAS_RUNS } else { 0 });
    // Zigzag encoding moves the sign to the lowest bit, so a small negative minimum is short too.
    put_varint((min << 1 ^ min >> 63) as u64, block);
    let values = if has_runs { put_run_starts(values, block) } else { values };
    let deltas = values.iter().map(|value| value.wrapping_sub(min) as u64);
    match width {
        0 => {}
        1..=MAX_PACKED_WIDTH => pack(deltas, width, block),
        _ => block.extend(deltas.flat_map(u64::to_le_bytes)),
    }
}

/// Appends the bitmap of the rows that start a run, and returns one value for each run.
fn put_run_starts<'a>(values: &'a mut [i64], block: &mut Vec<u8>) -> &'a [i64] {
    let (mut runs, mut previous) = (0, !values[0]);
    for first_row in (0..values.len()).step_by(8) {
        let mut starts = 0;
        for row in first_row..values.len().min(first_row + 8) {
            let value = values[row];
            values[runs] = value;
            runs += usize::from(value != previous);
            starts |= u8::from(value != previous) << (row % 8);
            previous = value;
        }
        block.push(starts);
    }
    &values[..runs]
}

fn pack(deltas: impl ExactSizeIterator<Item = u64>, width: usize, block: &mut Vec<u8>) {
    let (start, size) = (block.len(), (deltas.len() * width).div_ceil(8));
    // Each step stores a whole word, of which the next step overwrites the unfinished bytes.
    block.resize(start + size + 8, 0);
    let (bytes, mut position, mut word, mut bits) = (&mut block[start..], 0, 0, 0);
    for delta in deltas {
        word |= delta << bits;
        bits += width;
        bytes[position..position + 8].copy_from_slice(&u64::to_le_bytes(word));
        position += bits / 8;
        word >>= bits / 8 * 8;
        bits %= 8;
    }
    block.truncate(start + size);
}

/// Appends seven bits to a byte, lowest first. A byte's top bit says that another byte follows.
pub fn put_varint(mut value: u64, block: &mut Vec<u8>) {
    while value >= 0x80 {
        block.push(value as u8 | 0x80);
        value >>= 7;
    }
    block.push(value as u8);
}

pub fn read_varint(rest: &mut &[u8]) -> Result<u64, CorruptBlock> {
    let length = 1 + rest.iter().take(10).position(|&byte| byte < 0x80).ok_or(CorruptBlock)?;
    let bytes = take_bytes(rest, length)?;
    Ok(bytes.iter().rfold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
}

/// Decodes the `rows` integers that [`put`] wrote, and appends them to `into`.
pub fn read(rest: &mut &[u8], rows: usize, into: &mut Vec<i64>) -> Result<(), CorruptBlock> {
    let tag = take_bytes(rest, 1)?[0];
    let zigzag = read_varint(rest)?;
    let min = (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
    if tag & HAS_RUNS == 0 {
        return read_deltas(rest, tag, rows, min, into);
    }
    let starts = take_bytes(rest, rows.div_ceil(8))?;
    let runs = starts.iter().map(|byte| byte.count_ones() as usize).sum();
    // Index 0 is used only if the block is damaged, and its first row starts no run.
    let (mut values, mut run) = (vec![0], 0);
    read_deltas(rest, tag, runs, min, &mut values)?;
    into.extend((0..rows).map(|row| {
        run += usize::from(starts[row / 8] >> (row % 8) & 1);
        values[run]
    }));
    Ok(())
}

fn read_deltas(
    rest: &mut &[u8],
    tag: u8,
    count: usize,
    min: i64,
    into: &mut Vec<i64>,
) -> Result<(), CorruptBlock> {
    match tag & WIDTH_BITS {
        0 => into.resize(into.len() + count, min),
        UNPACKED => {
            let deltas = take_bytes(rest, 8 * count)?.as_chunks().0.iter();
            into.extend(deltas.map(|&delta| min.wrapping_add(i64::from_le_bytes(delta))));
        }
        width @ ..UNPACKED => {
            // Loads may reach past the deltas, into the rest of the block.
            let (bytes, width) = (*rest, usize::from(width));
            take_bytes(rest, (count * width).div_ceil(8))?;
            let value = |word: u64, bit: usize| {
                min.wrapping_add((word >> (bit % 8) & ((1 << width) - 1)) as i64)
            };
            let with_whole_word = (8 * bytes.len().saturating_sub(7)).div_ceil(width).min(count);
            into.extend((0..with_whole_word).map(|index| index * width).map(|bit| {
                let word = bytes[bit / 8..bit / 8 + 8].try_into().expect("there are eight bytes");
                value(u64::from_le_bytes(word), bit)
            }));
            into.extend((with_whole_word..count).map(|index| index * width).map(|bit| {
                value(bytes[bit / 8..].iter().rfold(0, |word, &b| word << 8 | u64::from(b)), bit)
            }));
        }
        _ => return Err(CorruptBlock),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that `values` are decoded unchanged, and returns the size of their encoding.
    fn round_trip(values: &[i64]) -> usize {
        let (mut block, mut decoded) = (Vec::new(), Vec::new());
        put(&mut values.to_vec(), &mut block);
        let mut rest = &block[..];
        read(&mut rest, values.len(), &mut decoded).unwrap();
        assert_eq!((&decoded[..], rest), (values, &[][..]));
        block.len()
    }

    #[test]
    fn every_width_and_length_round_trips() {
        for width in 1..=64 {
            let value = |n: u64| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - width)) as i64;
            for (count, run) in (0..70).flat_map(|count| [(count, 1), (count, 3)]) {
                let values = (0..count).map(|n| value(n / run).wrapping_sub(1000));
                round_trip(&values.collect::<Vec<_>>());
            }
        }
        round_trip(&[i64::MIN, i64::MAX, i64::MAX, i64::MAX, 0]);
    }

    #[test]
    fn a_value_takes_only_the_bits_of_its_range() {
        let header = 1 + 3;
        assert_eq!(round_trip(&[1_000_000; 800]), header);
        let distinct: Vec<i64> = (0..800).map(|n| 1_000_000 + n).collect();
        assert_eq!(round_trip(&distinct), header + 800 * 10 / 8);
        let runs: Vec<i64> = (0..800).map(|n| 1_000_000 + n / 10 * 10).collect();
        assert_eq!(round_trip(&runs), header + 800 / 8 + 80 * 10 / 8);
    }
}
