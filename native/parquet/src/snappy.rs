//! Decompresses the two kinds of Snappy pages on which a special loop beats the `snap` crate.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use parquet::basic::{Compression, Type};
use parquet::file::metadata::ColumnChunkMetaData;

/// The longest element that the fast loops take, and the size of their copies.
const WINDOW: usize = 32;

/// For each tag byte, the element's length in the low byte, and above it the bits of a copy's offset
/// that the tag holds. The length is 255 if it, or an offset of over two bytes, follows the tag.
const ELEMENTS: [u16; 256] = {
    let (mut table, mut tag) = ([255; 256], 0);
    while tag < 256 {
        match tag & 3 {
            0 if tag >> 2 < 60 => table[tag as usize] = (tag >> 2) + 1,
            1 => table[tag as usize] = (4 + (tag >> 2 & 7)) | (tag >> 5) << 8,
            2 => table[tag as usize] = (tag >> 2) + 1,
            _ => {}
        }
        tag += 1;
    }
    table
};

/// What a page holds, which decides the pattern of its literals and copies.
#[derive(Clone, Copy)]
pub enum Content {
    /// Short literals and copies follow each other unpredictably. Selecting an element's source
    /// without a branch is about 1.7 times as fast as `snap`.
    Text,
    /// Each number is a literal of its low bytes, and a copy of its high bytes. Decoding both from
    /// one load is about 1.4 times as fast as `snap`.
    ScatteredNumbers,
}

impl Content {
    /// Returns `None` for a chunk that is left to `snap`, or to another codec.
    pub fn of(chunk: &ColumnChunkMetaData) -> Option<Self> {
        match chunk.column_type() {
            _ if chunk.compression() != Compression::SNAPPY => None,
            Type::BYTE_ARRAY => Some(Self::Text),
            // Numbers that shrink further have long copies, on which `snap` is faster.
            Type::INT64 if chunk.compressed_size() > chunk.uncompressed_size() / 2 => {
                Some(Self::ScatteredNumbers)
            }
            _ => None,
        }
    }
}

/// Appends the decompressed `input` to `out`. Returns `None` if the input is malformed, or does not
/// expand to exactly `size` bytes.
pub fn decompress(
    content: Content,
    mut input: &[u8],
    size: usize,
    out: &mut Vec<u8>,
) -> Option<()> {
    (snap::raw::decompress_len(input).ok()? == size).then_some(())?;
    // The size is a varint, whose last byte has its top bit clear.
    input = &input[input.iter().position(|&byte| byte < 0x80)? + 1..];
    let (start, end) = (out.len(), out.len() + size);
    out.reserve_exact(size);
    while !input.is_empty() {
        input = match content {
            Content::Text => copy_short_elements(input, start, out),
            Content::ScatteredNumbers => copy_short_pairs(input, start, out),
        };
        copy_element(&mut input, start..end, out)?;
    }
    (out.len() == end).then_some(())
}

/// Decodes elements until one is long, malformed or overlaps its own output, or until the end of
/// either buffer is near. Returns the rest of the input, which is never empty. `start` is where the
/// decompressed bytes begin in `out`.
fn copy_short_elements<'a>(input: &'a [u8], start: usize, out: &mut Vec<u8>) -> &'a [u8] {
    let (mut read, mut written, mut tag) = (0, out.len(), usize::from(input[0]));
    let (from, into, capacity) = (input.as_ptr(), out.as_mut_ptr(), out.capacity());
    while read + WINDOW + 2 < input.len() && written + WINDOW <= capacity {
        let (element, kind) = (usize::from(ELEMENTS[tag]), tag & 3);
        let (length, is_literal) = (element & 0xff, kind == 0);
        // A copy of kind 1 or 2 has that many bytes of offset. A literal's offset becomes zero.
        let offset_bytes = usize::from(u16::from_le_bytes([input[read + 1], input[read + 2]]));
        let offset = offset_bytes & ((1 << (8 * kind)) - 1) | element & !0xff;
        let overlaps = select_unpredictable(is_literal, length, offset) < length;
        if (length > WINDOW) | overlaps | (offset > written - start) {
            break;
        }
        let (after_literal, after_copy) = (read + 1 + length, read + 1 + kind);
        // SAFETY: the loop's condition leaves a tag, a window and another tag in the input, and a
        // window in the output. A copy starts among the bytes already written. Its window may reach
        // uninitialised bytes, which are only copied, and lie past the element's length.
        unsafe {
            let source =
                select_unpredictable(is_literal, from.add(read + 1), into.add(written - offset));
            std::ptr::copy(source, into.add(written), WINDOW);
            // Loading both candidates for the next tag keeps the choice out of the load's latency.
            let [tag_after_literal, tag_after_copy] = [read + 2 + (tag >> 2) % WINDOW, after_copy]
                .map(|at| usize::from(from.add(at).read_volatile()));
            tag = select_unpredictable(is_literal, tag_after_literal, tag_after_copy);
        }
        read = select_unpredictable(is_literal, after_literal, after_copy);
        written += length;
    }
    // SAFETY: every element has initialised its own bytes, within the capacity.
    unsafe { out.set_len(written) };
    &input[read..]
}

/// Like [`copy_short_elements`], but expects each copy to follow a literal of a few bytes.
fn copy_short_pairs<'a>(input: &'a [u8], start: usize, out: &mut Vec<u8>) -> &'a [u8] {
    const HALF: usize = WINDOW / 2;
    let (mut read, mut written) = (0, out.len());
    let (from, into, capacity) = (input.as_ptr(), out.as_mut_ptr(), out.capacity());
    // SAFETY: the loop's condition leaves a window in each buffer. A literal and a copy each take at
    // most half of it, and the input is read no further than eight bytes past the literal. A copy
    // starts among the bytes already written.
    unsafe {
        while read + WINDOW < input.len() && written + WINDOW <= capacity {
            let load = |at: usize| u64::from_le_bytes(from.add(at).cast::<[u8; 8]>().read());
            let mut word = load(read);
            if word & 3 == 0 {
                let length = usize::from(word as u8 >> 2) + 1;
                if length > HALF {
                    break;
                }
                std::ptr::copy_nonoverlapping(from.add(read + 1), into.add(written), HALF);
                (read, written) = (read + 1 + length, written + length);
                // The copy's three bytes are usually in the word already.
                if length <= 4 {
                    word >>= 8 * (1 + length);
                } else {
                    std::hint::cold_path();
                    word = load(read);
                }
            }
            let (element, kind) =
                (usize::from(ELEMENTS[usize::from(word as u8)]), word as usize & 3);
            let length = element & 0xff;
            // A second literal gets an offset of zero, and so ends the loop.
            let offset = (word >> 8) as usize & ((1 << (8 * kind)) - 1) | element & !0xff;
            if (length > HALF) | (offset < length) | (offset > written - start) {
                break;
            }
            std::ptr::copy(into.add(written - offset), into.add(written), HALF);
            (read, written) = (read + 1 + kind, written + length);
        }
        out.set_len(written);
    }
    &input[read..]
}

/// Decodes one element of any kind. `bounds` is the part of `out` for the decompressed bytes.
fn copy_element(
    input: &mut &[u8],
    bounds: std::ops::Range<usize>,
    out: &mut Vec<u8>,
) -> Option<()> {
    let tag = usize::from(*input.split_off_first()?);
    let mut number = |bytes: usize| {
        Some(
            input
                .split_off(..bytes)?
                .iter()
                .rfold(0, |number, &byte| number << 8 | usize::from(byte)),
        )
    };
    let (length, offset) = match (tag & 3, tag >> 2) {
        (0, length @ ..60) => (length + 1, None),
        (0, code) => (number(code - 59)? + 1, None),
        (1, bits) => (4 + (bits & 7), Some(number(1)? | bits >> 3 << 8)),
        (2, length) => (length + 1, Some(number(2)?)),
        (_, length) => (length + 1, Some(number(4)?)),
    };
    let end = Some(out.len() + length).filter(|&end| end <= bounds.end)?;
    let Some(offset) = offset else {
        out.extend_from_slice(input.split_off(..length)?);
        return Some(());
    };
    (1..=out.len() - bounds.start).contains(&offset).then_some(())?;
    // A copy that overlaps its own output repeats a pattern, of which each step doubles the length.
    let source = out.len() - offset;
    while out.len() < end {
        out.extend_from_within(source..out.len().min(source + end - out.len()));
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that a buffer decompresses as it does in `snap`, or that both reject it.
    fn check(compressed: &[u8], size: usize) {
        let expected = snap::raw::Decoder::new().decompress_vec(compressed).ok();
        let expected = expected.filter(|expected| expected.len() == size);
        for content in [Content::Text, Content::ScatteredNumbers] {
            let mut out = vec![9; 5];
            let actual = decompress(content, compressed, size, &mut out).map(|()| out.split_off(5));
            assert_eq!(actual, expected);
        }
    }

    #[test]
    fn valid_and_damaged_input_decompresses_as_in_snap() {
        let mut text = Vec::new();
        for n in 0..150u64 {
            text.extend(
                format!("/page/{}?id={}", n % 7, n.pow(7) % 10u64.pow(n as u32 % 15)).bytes(),
            );
            text.extend(
                (0..n % 5).flat_map(|index| ((n + index).pow(5) >> (n % 23)).to_le_bytes()),
            );
            text.extend(b"ab".repeat((n % 13 * (n % 7)) as usize));
            text.extend((0..n % 9 * (n % 11)).map(|index| ((n * 100 + index).pow(4) % 251) as u8));
        }
        for size in (0..80).chain([text.len()]) {
            let compressed = snap::raw::Encoder::new().compress_vec(&text[..size]).unwrap();
            check(&compressed, size);
            for position in 2..compressed.len() {
                check(&compressed[..position], size);
                for flipped in [1, 2, 3, 0x40, 0xf0] {
                    let mut damaged = compressed.clone();
                    damaged[position] ^= flipped;
                    check(&damaged, size);
                }
            }
        }
    }
}
