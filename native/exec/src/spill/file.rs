//! A spill file of compressed, checksummed and possibly encrypted records. The file has no name on
//! disk, so the system deletes it however the task or process ends.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bellows_plan::Metric;

use crate::context::Context;
use crate::{Cipher, Error, Result};

pub struct SpillFile {
    directory: PathBuf,
    file: File,
    /// The offset at which the next record is written.
    end: AtomicU64,
}

/// The location of a record in its file, and what is needed to verify and decompress it.
#[derive(Clone, Copy)]
pub struct Record {
    offset: u64,
    /// The size on disk.
    stored_bytes: usize,
    checksum: u32,
    /// The size before compression.
    bytes: usize,
}

impl SpillFile {
    pub fn create(context: &Context) -> Result<Arc<Self>> {
        let directory = context.host.spill.directory()?;
        match tempfile::tempfile_in(&directory) {
            Ok(file) => Ok(Arc::new(Self { directory, file, end: 0.into() })),
            Err(cause) => Err(Error::Spill { directory, cause }),
        }
    }

    pub fn write(&self, context: &Context, bytes: &[u8]) -> Result<Record> {
        context.host.task.check_cancelled()?;
        let stored = context.host.spill.cipher(Cipher::Encrypt, lz4_flex::compress(bytes))?;
        let offset = self.end.fetch_add(stored.len() as u64, Relaxed);
        self.file.write_all_at(&stored, offset).map_err(|cause| self.error(cause))?;
        context.add(Metric::SpilledDiskBytes, stored.len());
        let checksum = crc32fast::hash(&stored);
        Ok(Record { offset, stored_bytes: stored.len(), checksum, bytes: bytes.len() })
    }

    pub fn read(&self, context: &Context, record: Record) -> Result<Vec<u8>> {
        context.host.task.check_cancelled()?;
        let mut stored = vec![0; record.stored_bytes];
        self.file.read_exact_at(&mut stored, record.offset).map_err(|cause| self.error(cause))?;
        if crc32fast::hash(&stored) != record.checksum {
            return Err(self.error(io::Error::other("it has changed since it was written")));
        }
        let compressed = context.host.spill.cipher(Cipher::Decrypt, stored)?;
        lz4_flex::decompress(&compressed, record.bytes)
            .map_err(|cause| self.error(io::Error::other(cause.to_string())))
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::Spill { directory: self.directory.clone(), cause }
    }
}
