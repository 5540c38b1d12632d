//! Random access to a file, wherever it is stored.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub trait ReadAt: Send + Sync {
    /// Fills all of `into`.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;

    /// How many bytes past those needed are worth reading with them.
    fn read_ahead(&self) -> usize;

    /// Says which bytes are about to be read, in place of any that it was told of before.
    fn prefetch(&self, _ranges: &[Range<u64>]) -> io::Result<()> {
        Ok(())
    }
}

impl ReadAt for std::fs::File {
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }

    /// Enough for the next page's header. A page is then decompressed while still in the cache.
    fn read_ahead(&self) -> usize {
        1024
    }
}
