//! Adapts a [`ReadAt`] to the `parquet` crate's reader traits, with as much read-ahead as suits the
//! file's storage.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bellows_scan::ReadAt;
use bytes::{Bytes, BytesMut};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::limits::{self, TRUSTED_PAGE_BYTES};

/// The part of a file before the offset `end`, with a buffer of the bytes that were read last.
#[derive(Clone)]
pub struct FileRegion {
    file: Arc<dyn ReadAt>,
    end: u64,
    /// The largest uncompressed page size to accept. `None` unless the region is used to read
    /// pages.
    max_page_bytes: Option<u64>,
    /// The uncompressed size in the last page header that was read. Clones of the region share it.
    page_bytes: Arc<AtomicU64>,
    /// The file offset and the bytes of the last read. Clones of the region share this buffer.
    last_read: Arc<Mutex<(u64, Bytes)>>,
}

impl FileRegion {
    pub fn new(file: Arc<dyn ReadAt>, end: u64) -> Self {
        Self {
            file,
            end,
            max_page_bytes: None,
            page_bytes: Arc::default(),
            last_read: Arc::default(),
        }
    }

    /// Returns a region of the same file that ends at `end` or earlier, and has a separate buffer.
    pub fn until(&self, end: u64) -> Self {
        Self::new(self.file.clone(), end.min(self.end))
    }

    /// Returns the region from which to read a column chunk's pages. It has a separate buffer, so
    /// that columns do not evict each other's bytes.
    pub fn for_pages(&self, chunk: &ColumnChunkMetaData) -> Self {
        let (start, length) = chunk.byte_range();
        let max_page_bytes = Some(TRUSTED_PAGE_BYTES.max(chunk.uncompressed_size().max(0) as u64));
        Self { max_page_bytes, ..self.until(start + length) }
    }

    /// The uncompressed size of the page whose header was read last.
    pub fn page_bytes(&self) -> usize {
        self.page_bytes.load(Relaxed) as usize
    }

    pub fn read_ahead(&self) -> usize {
        self.file.read_ahead()
    }

    pub fn prefetch(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        self.file.prefetch(ranges)
    }

    /// Rejects the page whose header is at `start`, if the header is malformed or claims an
    /// implausible uncompressed size.
    fn check_page_header(&self, start: u64) -> Result<()> {
        let Some(max_bytes) = self.max_page_bytes.filter(|_| start < self.end) else {
            return Ok(());
        };
        let reject = |reason: &str| Err(ParquetError::General(reason.into()));
        // A header does not state its own length, and its statistics can be of any size.
        let (remaining, mut length) = ((self.end - start) as usize, 1);
        loop {
            let header = self.read_at_least(start, length)?;
            match limits::uncompressed_page_size(&header) {
                Some(bytes) if bytes <= max_bytes => {
                    self.page_bytes.store(bytes, Relaxed);
                    return Ok(());
                }
                Some(_) => return reject("a page is larger than its column chunk"),
                None if header.len() >= remaining => return reject("a page's header is malformed"),
                None => length = remaining.min(2 * header.len()),
            }
        }
    }

    /// Returns at least `length` bytes from the offset `start`, out of the buffer if they are all
    /// there.
    fn read_at_least(&self, start: u64, length: usize) -> Result<Bytes> {
        let remaining = self.end.saturating_sub(start);
        if length as u64 > remaining {
            return Err(ParquetError::EOF(format!("{length} bytes at {start} lie past the end")));
        }
        let mut last_read = self.last_read.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if start < last_read.0 || start + length as u64 > last_read.0 + last_read.1.len() as u64 {
            // Reusing the last buffer, once no page refers to it, saves zeroing a new one.
            let mut bytes = std::mem::take(&mut last_read.1).try_into_mut().unwrap_or_default();
            let size = (length + self.file.read_ahead()).min(remaining as usize);
            if size > bytes.capacity() {
                bytes = BytesMut::zeroed(size);
            }
            bytes.resize(size, 0);
            self.file.read_at(start, &mut bytes)?;
            *last_read = (start, bytes.into());
        }
        Ok(last_read.1.slice((start - last_read.0) as usize..))
    }
}

impl Length for FileRegion {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for FileRegion {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor> {
        Ok(Cursor {
            region: self.clone(),
            next_offset: start,
            buffered: Bytes::new(),
            is_unread: true,
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.read_at_least(start, length)?.slice(..length))
    }
}

/// Reads a region sequentially. The `parquet` crate parses page headers through this.
pub struct Cursor {
    region: FileRegion,
    /// The file offset just past `buffered`.
    next_offset: u64,
    buffered: Bytes,
    is_unread: bool,
}

impl Read for Cursor {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        // The header is checked on the first read, and not in `get_read`. After peeking at a
        // header, the `parquet` crate also opens a cursor at the page's body, but never reads from
        // it.
        if std::mem::take(&mut self.is_unread) {
            self.region.check_page_header(self.next_offset)?;
        }
        if self.buffered.is_empty() && self.next_offset < self.region.end {
            self.buffered = self.region.read_at_least(self.next_offset, 1)?;
            self.next_offset += self.buffered.len() as u64;
        }
        let length = into.len().min(self.buffered.len());
        bytes::Buf::copy_to_slice(&mut self.buffered, &mut into[..length]);
        Ok(length)
    }
}
