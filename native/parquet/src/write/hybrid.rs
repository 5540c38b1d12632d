//! Writes levels and dictionary ids as runs of one value and runs of packed bits.

/// The bits that values up to `max` take.
pub fn width(max: usize) -> usize {
    (usize::BITS - max.leading_zeros()) as usize
}

pub fn encode<T: Copy + Eq + Into<u64>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let (mut packed_from, mut next) = (0, 0);
    while let Some(eight) = values[next..].first_chunk::<8>() {
        if *eight != [eight[0]; 8] {
            next += 8;
            continue;
        }
        pack(&values[packed_from..next], width, out);
        let length = values[next..].iter().take_while(|&&value| value == eight[0]).count();
        header(length << 1, out);
        out.extend_from_slice(&eight[0].into().to_le_bytes()[..width.div_ceil(8)]);
        next += length;
        packed_from = next;
    }
    pack(&values[packed_from..], width, out);
}

/// The last group of eight is filled up with zeros.
fn pack<T: Copy + Into<u64>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    let groups = values.len().div_ceil(8);
    header(groups << 1 | 1, out);
    let start = out.len();
    // Every step stores a whole word, so that none branches.
    out.resize(start + groups * width + 8, 0);
    let (bytes, mut word, mut bit) = (&mut out[start..], 0u64, 0);
    for &value in values {
        word |= value.into() << (bit % 8);
        bytes[bit / 8..][..8].copy_from_slice(&word.to_le_bytes());
        word >>= (bit % 8 + width) / 8 * 8;
        bit += width;
    }
    out.truncate(start + groups * width);
}

fn header(mut number: usize, out: &mut Vec<u8>) {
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
    fn the_specification_s_example_is_followed_by_a_run_and_a_rest() {
        let values: Vec<u8> = (0..8).chain([5; 200]).chain([1, 7]).collect();
        let mut out = Vec::new();
        encode(&values, width(7), &mut out);
        assert_eq!(out, [3, 0x88, 0xc6, 0xfa, 0x90, 3, 5, 3, 0b11_1001, 0, 0]);
    }
}
