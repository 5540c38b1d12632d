//! Reads a task's Parquet splits in turn, and leaves to the host any that cannot be opened natively.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use bellows_batch::Batch;
use bellows_memory::Reservation;
use bellows_parquet::{ReadAt, Scan, ScanError, SplitReader};
use bellows_plan::{DataType, FileSplit, Metric};

use crate::checksums::Checksums;
use crate::context::Context;
use crate::error::panic_message;
use crate::pipeline::Source;
use crate::{Error, Result};

/// The host has mostly fetched these bytes already, so this only spares calls into it.
const REMOTE_READ_AHEAD: usize = 1 << 20;

pub struct ParquetSource {
    context: Context,
    scan: Scan,
    types: Vec<DataType>,
    splits: Vec<FileSplit>,
    current: usize,
    reader: Option<Reader>,
    reservation: Reservation,
}

enum Reader {
    Native(Box<SplitReader>),
    Host,
}

impl ParquetSource {
    pub fn new(context: Context, scan: Scan, types: &[DataType], splits: Vec<FileSplit>) -> Self {
        let reservation = context.reservation("a scan");
        Self { context, scan, types: types.into(), splits, current: 0, reader: None, reservation }
    }

    /// Spark's reader also takes missing and broken files, and raises its own errors for them.
    fn open(&self) -> Result<Reader> {
        let split = &self.splits[self.current];
        self.context.host.enter_split(self.context.operator, Some(self.current))?;
        match without_panics(|| self.open_natively(split)) {
            Ok(reader) => Ok(Reader::Native(Box::new(reader))),
            Err(cause) if self.context.host.reads_splits() => {
                log::info!("Spark reads {}: {cause}", split.uri);
                self.context.add(Metric::FilesReadBySpark, 1);
                Ok(Reader::Host)
            }
            Err(cause) => Err(self.error(cause)),
        }
    }

    /// Checksums are verified before any row is read, so that Spark's reader can decide what a mismatch
    /// means: it may skip the damaged row group, or be set not to check.
    fn open_natively(&self, split: &FileSplit) -> std::result::Result<SplitReader, ScanError> {
        let local = split.local_path.as_ref().map(File::open).transpose()?;
        let file =
            Arc::new(SplitFile { local, context: self.context.clone(), split: self.current });
        let reader = self.scan.open(file.clone(), split)?;
        if let Some((path, local)) = split.local_path.as_ref().zip(file.local.as_ref())
            && let Some(checksums) = Checksums::beside(path.as_ref())?
        {
            checksums.verify(local, reader.ranges_that_spark_reads(&self.scan))?;
        }
        Ok(reader)
    }

    fn error(&self, cause: ScanError) -> Error {
        let (operator, split) = (self.context.operator, self.current);
        Error::File { operator, split, uri: self.splits[split].uri.clone(), cause: Box::new(cause) }
    }
}

/// The `parquet` crate panics on some damaged files, which must fail as any other damaged file does.
fn without_panics<T>(
    read: impl FnOnce() -> std::result::Result<T, ScanError>,
) -> std::result::Result<T, ScanError> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|payload| match panic_message(&*payload) {
        Some(message) => Err(io::Error::other(message).into()),
        None => resume_unwind(payload),
    })
}

impl Source for ParquetSource {
    fn next(&mut self) -> Result<Option<Batch>> {
        while self.current < self.splits.len() {
            let mut reader = self.reader.take().map_or_else(|| self.open(), Ok)?;
            let Context { host, operator, .. } = &self.context;
            let batch = match &mut reader {
                Reader::Native(reader) => {
                    let batch = match without_panics(|| reader.next(&mut self.scan)) {
                        Err(_) if host.is_file_ignored()? => None,
                        read => read.map_err(|cause| self.error(cause))?,
                    };
                    if reader.bytes() > self.reservation.size() {
                        self.context.require(&mut self.reservation, reader.bytes())?;
                    }
                    batch
                }
                Reader::Host => host.next_from_split(*operator, self.current, &self.types)?,
            };
            let counters = std::mem::take(&mut self.scan.counters);
            self.context.add(Metric::RowGroupsSkipped, counters.row_groups_skipped as usize);
            self.context.add(Metric::RowsSkipped, counters.rows_skipped as usize);
            if batch.is_some() {
                self.reader = Some(reader);
                return Ok(batch);
            }
            self.current += 1;
            host.enter_split(*operator, None)?;
        }
        self.reservation.shrink(0);
        Ok(None)
    }
}

struct SplitFile {
    local: Option<File>,
    context: Context,
    split: usize,
}

impl ReadAt for SplitFile {
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let Context { host, operator, .. } = &self.context;
        self.context.add(Metric::BytesRead, into.len());
        match &self.local {
            Some(file) => file.read_at(offset, into),
            None => host.read_file(*operator, self.split, offset, into).map_err(io::Error::other),
        }
    }

    fn expect(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        let Context { host, operator, .. } = &self.context;
        match self.local {
            Some(_) => Ok(()),
            None => host.expect_reads(*operator, self.split, ranges).map_err(io::Error::other),
        }
    }

    fn read_ahead(&self) -> usize {
        self.local.as_ref().map_or(REMOTE_READ_AHEAD, ReadAt::read_ahead)
    }
}
