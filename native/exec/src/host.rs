//! What a running plan needs from the program around it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bellows_batch::Batch;
use bellows_expr::Site;
use bellows_memory::{Budget, FixedBudget};
use bellows_plan::DataType;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct HostError(pub String);

/// The arguments of a call that the host evaluates.
pub struct HostCall {
    pub site: Site,
    /// `UnsafeRow`s end to end, and where each ends.
    pub rows: Vec<u8>,
    pub ends: Vec<i32>,
    /// Pairs of a row and a field that raises if it is read, in ascending order.
    pub faulty: Vec<i32>,
    /// Whether to end the answer at the first row that raises.
    pub stops: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cipher {
    Encrypt,
    Decrypt,
}

/// Calls come on the thread that pulls, or on one that asks for a spill. Batches must have the given types' layouts.
pub trait Host: Send + Sync {
    /// Called before each batch is read.
    fn check_cancelled(&self) -> Result<(), HostError> {
        Ok(())
    }

    /// What is charged for the tables that outlive the task.
    fn shared_budget(&self) -> Result<Arc<dyn Budget>, HostError> {
        Ok(Arc::new(FixedBudget::new(usize::MAX)))
    }

    /// Asked once for each spill file.
    fn spill_directory(&self) -> Result<PathBuf, HostError> {
        Ok(std::env::temp_dir())
    }

    /// Applied to each record of a spill file.
    fn cipher(&self, _: Cipher, bytes: Vec<u8>) -> Result<Vec<u8>, HostError> {
        Ok(bytes)
    }

    fn next_input(&self, index: usize, types: &[DataType]) -> Result<Option<Batch>, HostError>;

    /// For the first rows, and at least one: the result, and an outcome. That is zero for a value,
    /// -1 if the call raised, and one more than a faulty field's number if the call read it.
    fn evaluate(&self, call: &HostCall, _: &[DataType]) -> Result<Batch, HostError> {
        Err(HostError(format!("the host cannot evaluate {:?}", call.site)))
    }

    /// Says which split the next rows are from, or that a scan has ended.
    fn enter_split(&self, _operator: usize, _split: Option<usize>) -> Result<(), HostError> {
        Ok(())
    }

    /// Whether it can stand in for the library's reader, through [`Self::next_from_split`].
    fn reads_splits(&self) -> bool {
        false
    }

    fn next_from_split(
        &self,
        operator: usize,
        split: usize,
        _: &[DataType],
    ) -> Result<Option<Batch>, HostError> {
        Err(HostError(format!("the host cannot read split {split} of operator {operator}")))
    }

    /// Says which bytes of a file that has no local path are about to be read.
    fn expect_reads(
        &self,
        _operator: usize,
        _split: usize,
        _: &[Range<u64>],
    ) -> Result<(), HostError> {
        Ok(())
    }

    /// Whether the current split's file has gone missing, and the user has asked to ignore such files.
    fn is_file_ignored(&self) -> Result<bool, HostError> {
        Ok(false)
    }

    /// Fills `into` from a file that has no local path.
    fn read_file(
        &self,
        operator: usize,
        split: usize,
        _offset: u64,
        _into: &mut [u8],
    ) -> Result<(), HostError> {
        Err(HostError(format!("split {split} of operator {operator} has no local path")))
    }
}

/// A host whose inputs are all empty.
pub struct NoHost;

impl Host for NoHost {
    fn next_input(&self, _: usize, _: &[DataType]) -> Result<Option<Batch>, HostError> {
        Ok(None)
    }
}
