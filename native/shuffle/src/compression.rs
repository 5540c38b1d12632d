//! Compresses the encoded columns of a block one by one, because bit-packed integers rarely shrink
//! any further, whereas strings do.
//!
//! A compressed column is the tag [`COMPRESSED`], its original and its compressed size as varints,
//! and an LZ4 block.

use lz4_flex::block::{compress_into, decompress_into, get_maximum_output_size};

use crate::cursor::{CorruptBlock, take_bytes};
use crate::integers::{WIDTH_BITS, put_varint, read_varint};

/// No width of integers has this code, and no dictionary.
const COMPRESSED: u8 = WIDTH_BITS - 1;
/// A column with fewer bytes than this is left as it is.
const MIN_BYTES: usize = 64;
/// The most blocks to leave uncompressed between two attempts at a column that does not shrink.
const MAX_PAUSE: u32 = 64;
/// No byte of an LZ4 block expands to more than this many.
const MAX_EXPANSION: u64 = 255;

/// Compresses one column of successive blocks, and pauses while that saves too little.
#[derive(Default)]
pub struct ColumnCompressor {
    /// The length of the last pause, in blocks. It doubles with each failure in a row.
    pause: u32,
    blocks_to_skip: u32,
}

impl ColumnCompressor {
    /// Appends the encoded `column` to `block`, compressed if that saves an eighth. `buffer` is
    /// scratch space.
    pub fn append(&mut self, column: &[u8], buffer: &mut Vec<u8>, block: &mut Vec<u8>) {
        let Some(compressed) = self.compress(column, buffer) else {
            return block.extend_from_slice(column);
        };
        block.push(COMPRESSED);
        put_varint(column.len() as u64, block);
        put_varint(compressed.len() as u64, block);
        block.extend_from_slice(compressed);
    }

    fn compress<'a>(&mut self, column: &[u8], buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        if column.len() < MIN_BYTES || self.blocks_to_skip > 0 {
            self.blocks_to_skip = self.blocks_to_skip.saturating_sub(1);
            return None;
        }
        buffer.resize(buffer.len().max(get_maximum_output_size(column.len())), 0);
        let size = compress_into(column, buffer).expect("the buffer has the maximum size");
        let is_smaller = size < column.len() - column.len() / 8;
        self.pause = if is_smaller { 0 } else { (2 * self.pause).clamp(1, MAX_PAUSE) };
        self.blocks_to_skip = self.pause;
        is_smaller.then_some(&buffer[..size])
    }
}

/// If `rest` starts with a compressed column, takes that column and decompresses it into `buffer`.
pub fn read<'a>(
    rest: &mut &[u8],
    buffer: &'a mut Vec<u8>,
) -> Result<Option<&'a [u8]>, CorruptBlock> {
    let Some(after_tag) = rest.strip_prefix(&[COMPRESSED]) else { return Ok(None) };
    *rest = after_tag;
    let (size, compressed_size) = (read_varint(rest)?, read_varint(rest)?);
    let compressed = take_bytes(rest, compressed_size as usize)?;
    if size > MAX_EXPANSION * compressed_size {
        return Err(CorruptBlock);
    }
    buffer.resize(buffer.len().max(size as usize), 0);
    let column = &mut buffer[..size as usize];
    match decompress_into(compressed, column) {
        Ok(written) if written == column.len() => Ok(Some(column)),
        _ => Err(CorruptBlock),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn appended(compressor: &mut ColumnCompressor, column: &[u8]) -> Vec<u8> {
        let mut block = Vec::new();
        compressor.append(column, &mut Vec::new(), &mut block);
        block
    }

    #[test]
    fn compression_resumes_after_columns_that_do_not_shrink() {
        let noise: Vec<u8> = (0..1000u64).map(|n| (n.pow(5) % 1_000_003) as u8).collect();
        let (text, mut compressor) = (b"some text ".repeat(100), ColumnCompressor::default());
        for _ in 0..500 {
            assert_eq!(appended(&mut compressor, &noise), noise);
        }
        let mut blocks = (0..=MAX_PAUSE).map(|_| appended(&mut compressor, &text));
        let block = blocks.find(|block| block.len() < 100).unwrap();
        let mut rest = &block[..];
        assert_eq!(read(&mut rest, &mut Vec::new()).unwrap(), Some(&text[..]));
        assert!(rest.is_empty());
    }
}
