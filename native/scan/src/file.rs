//! Random access to a file, wherever it is stored.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// A file that can be read at any offset.
pub trait ReadAt: Send + Sync {
    /// Fills all of `into` with the bytes that start at `offset`.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;

    /// How many extra bytes are worth fetching at the end of each read.
    fn read_ahead(&self) -> usize;

    /// Announces the byte ranges that are about to be read. Each call replaces the ranges of the
    /// previous call.
    fn prefetch(&self, _ranges: &[Range<u64>]) -> io::Result<()> {
        Ok(())
    }
}

impl ReadAt for std::fs::File {
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }

    /// Just enough for the next page's header. Reading one page at a time lets the page be
    /// decompressed while it is still in the CPU cache.
    fn read_ahead(&self) -> usize {
        1024
    }
}
