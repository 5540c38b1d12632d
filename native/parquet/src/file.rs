//! A file's bytes, in reads of a size that suits where it is stored.

use std::io::{self, Read};
use std::ops::Range;

use std::sync::{Arc, Mutex};

use bellows_scan::ReadAt;
use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::limits::{self, TRUSTED_PAGE_BYTES};

/// Holds a page header's first two fields.
const HEADER_START_BYTES: u64 = 24;

/// A file up to `end`, with the bytes of the last read.
#[derive(Clone)]
pub struct Region {
    file: Arc<dyn ReadAt>,
    end: u64,
    /// If it holds pages, the most that one can be when decompressed.
    max_page_bytes: Option<u64>,
    last: Arc<Mutex<(u64, Bytes)>>,
}

impl Region {
    pub fn new(file: Arc<dyn ReadAt>, end: u64) -> Self {
        Self { file, end, max_page_bytes: None, last: Arc::default() }
    }

    /// The same file up to an earlier end, for a reader of its own.
    pub fn until(&self, end: u64) -> Self {
        Self::new(self.file.clone(), end.min(self.end))
    }

    /// The pages of a column chunk, through a reader of their own.
    pub fn pages(
        &self,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Result<SerializedPageReader<Self>> {
        let (start, length) = chunk.byte_range();
        let max_page_bytes = Some(TRUSTED_PAGE_BYTES.max(chunk.uncompressed_size().max(0) as u64));
        let own = Self { max_page_bytes, ..self.until(start + length) };
        SerializedPageReader::new(Arc::new(own), chunk, rows, None)
    }

    pub fn read_ahead(&self) -> usize {
        self.file.read_ahead()
    }

    pub fn prefetch(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        self.file.prefetch(ranges)
    }

    /// At least `length` bytes from `start` on.
    fn at_least(&self, start: u64, length: usize) -> Result<Bytes> {
        let left = self.end.saturating_sub(start);
        if length as u64 > left {
            return Err(ParquetError::EOF(format!("{length} bytes at {start} lie past the end")));
        }
        let mut last = self.last.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if start < last.0 || start + length as u64 > last.0 + last.1.len() as u64 {
            let mut bytes = vec![0; (length + self.file.read_ahead()).min(left as usize)];
            self.file.read_at(start, &mut bytes)?;
            *last = (start, bytes.into());
        }
        Ok(last.1.slice((start - last.0) as usize..))
    }
}

impl Length for Region {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for Region {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor> {
        if let Some(most) = self.max_page_bytes.filter(|_| start < self.end) {
            let header =
                self.at_least(start, (self.end - start).min(HEADER_START_BYTES) as usize)?;
            if limits::page_bytes(&header).is_some_and(|bytes| bytes > most) {
                return Err(ParquetError::General("a page is larger than its column chunk".into()));
            }
        }
        Ok(Cursor { region: self.clone(), next: start, ready: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.at_least(start, length)?.slice(..length))
    }
}

pub struct Cursor {
    region: Region,
    next: u64,
    ready: Bytes,
}

impl Read for Cursor {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() && self.next < self.region.end {
            self.ready = self.region.at_least(self.next, 1)?;
            self.next += self.ready.len() as u64;
        }
        let length = into.len().min(self.ready.len());
        bytes::Buf::copy_to_slice(&mut self.ready, &mut into[..length]);
        Ok(length)
    }
}
