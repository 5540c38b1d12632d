//! What a running plan needs from the program around it.

use bellows_batch::Batch;
use bellows_plan::DataType;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct HostError(pub String);

/// Calls come on the thread that pulls. Batches must have the given types' layouts.
pub trait Host: Send + Sync {
    /// Called before each batch is read.
    fn check_cancelled(&self) -> Result<(), HostError> {
        Ok(())
    }

    fn next_input(&self, index: usize, types: &[DataType]) -> Result<Option<Batch>, HostError>;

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
