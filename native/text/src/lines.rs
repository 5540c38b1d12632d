//! Cuts a stream of bytes into lines, exactly where Hadoop's `LineRecordReader` does.
//!
//! A line ends at LF, CR or CRLF. A split has the lines that start after its first byte, and up to
//! and including the byte after its last. The first split also has the file's first line.

use std::io::{self, Read};

use arrow_array::BinaryViewArray;
use arrow_array::cast::AsArray;
use arrow_buffer::Buffer;
use bellows_vector::{BATCH_ROWS, StringArena, view};
use memchr::memchr2_iter;

/// How much is read at once. The lines then stay in the CPU cache while they are parsed.
const BLOCK_BYTES: usize = 512 << 10;
/// A longer line is an error, after which Hadoop's reader takes over.
const MAX_LINE_BYTES: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct LineSplitter {
    input: Box<dyn Read + Send>,
    /// The bytes that were read last. Those from `cut` on are in no line yet.
    block: Buffer,
    cut: usize,
    /// The offset in the stream at which the next line starts.
    position: u64,
    /// The greatest offset at which a line of this split may start.
    last_start: u64,
    /// Whether the next line belongs to the previous split.
    skips_line: bool,
    is_at_end: bool,
}

impl LineSplitter {
    /// `input` has the stream's bytes from `start` on.
    pub fn new(input: Box<dyn Read + Send>, start: u64, end: u64) -> Self {
        let (block, skips_line) = (Buffer::default(), start > 0);
        Self {
            input,
            block,
            cut: 0,
            position: start,
            last_start: end,
            skips_line,
            is_at_end: false,
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.block.capacity()
    }

    /// Returns the next lines, without their ends.
    pub fn next(&mut self) -> io::Result<Option<BinaryViewArray>> {
        loop {
            let views = self.cut_lines();
            if !views.is_empty() {
                let lines = StringArena::array(views, [self.block.clone()].into(), None);
                return Ok(Some(lines.as_binary_view().clone()));
            }
            if self.is_at_end || self.position > self.last_start {
                return Ok(None);
            }
            self.read_block()?;
        }
    }

    /// Starts a new block with the unfinished line. A block doubles while that line fills it.
    fn read_block(&mut self) -> io::Result<()> {
        let unfinished = &self.block[self.cut..];
        if unfinished.len() > MAX_LINE_BYTES {
            return Err(io::Error::other("a line is too long"));
        }
        // Past the split's end, only the rest of one line is needed.
        let in_split = (self.last_start - self.position).saturating_add(1024);
        let wanted = in_split.min(BLOCK_BYTES as u64).max(unfinished.len() as u64) as usize;
        let mut block = vec![0; unfinished.len() + wanted];
        block[..unfinished.len()].copy_from_slice(unfinished);
        let mut length = unfinished.len();
        while length < block.len() && !self.is_at_end {
            let count = self.input.read(&mut block[length..])?;
            (length, self.is_at_end) = (length + count, count == 0);
        }
        block.truncate(length);
        (self.block, self.cut) = (Buffer::from_vec(block), 0);
        Ok(())
    }

    /// Takes up to a batch of the block's whole lines.
    fn cut_lines(&mut self) -> Vec<u128> {
        let (block, first, mut views) = (&self.block[..], self.cut, Vec::new());
        let breaks = memchr2_iter(b'\n', b'\r', &block[first..]).map(|offset| first + offset);
        for end in breaks.chain(self.is_at_end.then_some(block.len())) {
            let next = match block[end..] {
                // This is the LF of a CRLF, or the file ends with a line break.
                _ if end < self.cut || self.cut == block.len() => continue,
                // The next block may start with an LF.
                [b'\r'] if !self.is_at_end => break,
                [b'\r', b'\n', ..] => end + 2,
                [] => end,
                _ => end + 1,
            };
            if self.position > self.last_start || views.len() == BATCH_ROWS {
                break;
            }
            let has_mark = self.position == 0 && block.starts_with(BYTE_ORDER_MARK);
            let start = self.cut + if has_mark { BYTE_ORDER_MARK.len() } else { 0 };
            // A file of nothing but the mark has no line.
            if !std::mem::take(&mut self.skips_line) && start < next {
                views.push(view(block, 0, start, end - start));
            }
            self.position += (next - self.cut) as u64;
            self.cut = next;
        }
        views
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(file: &[u8], start: usize, end: usize) -> Vec<Vec<u8>> {
        let input = Box::new(io::Cursor::new(file[start..].to_vec()));
        let mut splitter = LineSplitter::new(input, start as u64, end as u64);
        let batches = std::iter::from_fn(|| splitter.next().unwrap());
        batches.flat_map(|lines| lines.bytes_iter().map(Vec::from).collect::<Vec<_>>()).collect()
    }

    #[test]
    fn each_line_is_in_one_split_wherever_the_file_is_cut() {
        let file = b"\xef\xbb\xbfone\r\n\r\ntwo\rthree, which is long\n\n\rfour";
        let expected =
            ["one", "", "two", "three, which is long", "", "", "four"].map(str::as_bytes);
        for size in 1..=file.len() {
            let starts = (0..file.len()).step_by(size);
            let found = starts.flat_map(|start| lines(file, start, (start + size).min(file.len())));
            assert_eq!(found.collect::<Vec<_>>(), expected, "splits of {size} bytes");
        }
    }

    #[test]
    fn a_line_or_its_end_may_span_blocks() {
        for length in [BLOCK_BYTES - 2, BLOCK_BYTES - 1, BLOCK_BYTES, 5 * BLOCK_BYTES] {
            let file = [&vec![b'x'; length][..], b"\r\ny\r"].concat();
            assert_eq!(lines(&file, 0, file.len()), [&file[..length], b"y"]);
        }
    }
}
