//! What a running plan needs from the program that embeds it, which is usually the JVM.
//!
//! Each role is a trait. Calls come on the thread that pulls batches, or on one that asks for a spill.
//! A batch that the host returns must have the layouts of the types that it was asked for.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bellows_expr::Site;
use bellows_memory::{Budget, FixedBudget};
use bellows_plan::DataType;
use bellows_vector::Batch;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct HostError(pub String);

type Result<T> = std::result::Result<T, HostError>;

pub struct Host {
    pub inputs: Arc<dyn Inputs>,
    pub task: Arc<dyn TaskControl>,
    pub spill: Arc<dyn SpillStorage>,
    /// Without these, a call that has no kernel fails.
    pub functions: Option<Arc<dyn HostFunctions>>,
    /// Without these, a scan reads only files that have a local path.
    pub files: Option<Arc<dyn RemoteFiles>>,
    /// Without this, a file that cannot be read natively fails the scan.
    pub scans: Option<Arc<dyn ScanFallback>>,
}

impl Host {
    /// A host that supplies input batches and nothing else. Spills go to the temporary directory.
    pub fn standalone(inputs: Arc<dyn Inputs>) -> Self {
        let (task, spill) = (Arc::new(Standalone), Arc::new(Standalone));
        Self { inputs, task, spill, functions: None, files: None, scans: None }
    }

    /// A standalone host whose inputs are all empty.
    pub fn without_inputs() -> Self {
        Self::standalone(Arc::new(Standalone))
    }
}

/// The batches of the plan's `Input` operators.
pub trait Inputs: Send + Sync {
    fn next_input(&self, index: usize, types: &[DataType]) -> Result<Option<Batch>>;
}

/// The task that runs the plan.
pub trait TaskControl: Send + Sync {
    /// Fails if the task has been cancelled. Called before each batch, and inside long loops.
    fn check_cancelled(&self) -> Result<()>;

    /// The budget for join tables that other tasks share, and that so outlive this one.
    fn shared_budget(&self) -> Result<Arc<dyn Budget>>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cipher {
    Encrypt,
    Decrypt,
}

/// Where spill files go, and how they are encrypted.
pub trait SpillStorage: Send + Sync {
    /// Asked once for each spill file.
    fn directory(&self) -> Result<PathBuf>;

    /// Applied to each record of a spill file.
    fn cipher(&self, cipher: Cipher, bytes: Vec<u8>) -> Result<Vec<u8>>;
}

/// The arguments, for several rows, of a call that the host evaluates.
pub struct HostCall {
    pub site: Site,
    /// One `UnsafeRow` for each row, end to end.
    pub rows: Vec<u8>,
    /// The offset at which each row ends.
    pub ends: Vec<i32>,
    /// The arguments whose own evaluation failed, as pairs of a row and a field, in ascending order.
    pub faulty: Vec<i32>,
    /// Whether to stop at the first row that throws.
    pub stops: bool,
}

/// Evaluates the calls that have no native kernel.
pub trait HostFunctions: Send + Sync {
    /// Evaluates the first rows, and at least one. The answer has two columns: the result, and an
    /// outcome. That is 0 for a value, -1 if the call threw, and `n + 1` if it read the failed field `n`.
    fn evaluate(&self, call: &HostCall, types: &[DataType]) -> Result<Batch>;
}

/// A split of one scan, by the scan's index in the plan and the split's index in the task.
#[derive(Debug, Clone, Copy)]
pub struct SplitId {
    pub operator: usize,
    pub split: usize,
}

/// Reads the bytes of files that have no local path.
pub trait RemoteFiles: Send + Sync {
    /// Announces the ranges that are about to be read.
    fn prefetch(&self, split: SplitId, ranges: &[Range<u64>]) -> Result<()>;

    /// Fills all of `into`.
    fn read(&self, split: SplitId, offset: u64, into: &mut [u8]) -> Result<()>;
}

/// Spark's side of a scan: it follows the scan from split to split, and reads any that the scan declines.
pub trait ScanFallback: Send + Sync {
    /// Says which split the scan's next rows come from. `None` means that it is between two.
    fn enter_split(&self, operator: usize, split: Option<usize>) -> Result<()>;

    fn next_from_split(&self, split: SplitId, types: &[DataType]) -> Result<Option<Batch>>;

    /// Whether the current split's file has gone missing, and the user has asked to ignore such files.
    fn is_file_ignored(&self) -> Result<bool>;
}

struct Standalone;

impl Inputs for Standalone {
    fn next_input(&self, _: usize, _: &[DataType]) -> Result<Option<Batch>> {
        Ok(None)
    }
}

impl TaskControl for Standalone {
    fn check_cancelled(&self) -> Result<()> {
        Ok(())
    }

    fn shared_budget(&self) -> Result<Arc<dyn Budget>> {
        Ok(Arc::new(FixedBudget::new(usize::MAX)))
    }
}

impl SpillStorage for Standalone {
    fn directory(&self) -> Result<PathBuf> {
        Ok(std::env::temp_dir())
    }

    fn cipher(&self, _: Cipher, bytes: Vec<u8>) -> Result<Vec<u8>> {
        Ok(bytes)
    }
}
