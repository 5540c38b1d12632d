//! Encodes levels and dictionary indices in Parquet's RLE/bit-packing hybrid encoding.

/// The number of bits needed for values up to `max`.
pub fn bit_width(max: usize) -> usize {
    (usize::BITS - max.leading_zeros()) as usize
}

/// Appends `values` to `out`, at `width` bits each. A group of eight equal values starts a
/// run-length encoded run, and all other values are bit-packed.
pub fn encode<T: Copy + Eq + Into<u64>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let (mut packed_from, mut next) = (0, 0);
    while let Some(group) = values[next..].first_chunk::<8>() {
        if *group != [group[0]; 8] {
            next += 8;
            continue;
        }
        write_bit_packed(&values[packed_from..next], width, out);
        let length = values[next..].iter().take_while(|&&value| value == group[0]).count();
        // A header's low bit is clear for a repeated value, and set for a bit-packed run.
        write_header(length << 1, out);
        out.extend_from_slice(&group[0].into().to_le_bytes()[..width.div_ceil(8)]);
        next += length;
        packed_from = next;
    }
    write_bit_packed(&values[packed_from..], width, out);
}

/// Appends one bit-packed run. The last group of eight values is padded with zeros.
fn write_bit_packed<T: Copy + Into<u64>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    let groups = values.len().div_ceil(8);
    write_header(groups << 1 | 1, out);
    let start = out.len();
    // The loop stores a whole 64-bit word for every value, so that it needs no branch. The eight
    // extra bytes make room for the last store.
    out.resize(start + groups * width + 8, 0);
    let (bytes, mut word, mut bit) = (&mut out[start..], 0u64, 0);
    for &value in values {
        word |= value.into() << (bit % 8);
        bytes[bit / 8..][..8].copy_from_slice(&word.to_le_bytes());
        // Drop the bytes that are complete, and keep the partly filled byte for the next value.
        word >>= (bit % 8 + width) / 8 * 8;
        bit += width;
    }
    out.truncate(start + groups * width);
}

/// Appends a run's header as a varint.
fn write_header(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_the_example_from_the_specification_then_a_run_and_a_partial_group() {
        let values: Vec<u8> = (0..8).chain([5; 200]).chain([1, 7]).collect();
        let mut out = Vec::new();
        encode(&values, bit_width(7), &mut out);
        assert_eq!(out, [3, 0x88, 0xc6, 0xfa, 0x90, 3, 5, 3, 0b11_1001, 0, 0]);
    }
}
