//! The interface between the scan operator and a file format.

use std::ops::Range;
use std::sync::Arc;

use bellows_plan::FileSplit;
use bellows_vector::Batch;

use crate::{ReadAt, Result, Scan};

pub trait FormatReader: Sync {
    /// Reads the file's metadata, and checks that every row of it can be read natively. After any error
    /// here Spark's reader takes the split, so an implementation should decline whatever it is unsure of.
    fn open(
        &self,
        scan: &Scan,
        file: Arc<dyn ReadAt>,
        split: &FileSplit,
    ) -> Result<Box<dyn SplitReader>>;
}

/// Reads one split. An error from here on fails the task, as some rows may have been returned.
pub trait SplitReader: Send {
    /// The next batch, or `None` at the end. Its columns are the scan's data columns, followed by the
    /// split's partition values.
    ///
    /// A reader may drop any row that fails one of the scan's filters, and need not drop any, except as
    /// [`Scan::guarding_filters`] demands. A batch may be left with no rows.
    fn next_batch(&mut self, scan: &mut Scan) -> Result<Option<Batch>>;

    /// About how much memory it holds now. The operator reserves this much.
    fn memory_bytes(&self) -> usize;

    /// The byte ranges that Spark's reader would read, and so would verify against a checksum file.
    fn ranges_that_spark_reads(&self, scan: &Scan) -> Vec<Range<u64>>;
}
