//! The errors that fail an execution, and their conversion to the `Failure` message from which the
//! JVM builds Spark's exception.

use std::path::PathBuf;

use bellows_aggregate::Overflow;
use bellows_memory::OutOfMemory;
use bellows_plan::proto::{self, failure::Kind};
use bellows_plan::{DataType, PlanError, Value};
use bellows_scan::ScanError;
use bellows_shuffle::CorruptBlock;

use crate::HostError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
    #[error(transparent)]
    Expression(#[from] bellows_expr::Failure),
    #[error(transparent)]
    Block(#[from] CorruptBlock),
    /// An ANSI sum overflowed. `function` is its index among the operator's functions.
    #[error("a sum overflows on adding {} to {}", overflow.input, overflow.total)]
    Overflow { operator: usize, function: usize, overflow: Overflow },
    /// A scan cannot read a file. `split` is its index among the task's splits.
    #[error("cannot read {uri}: {cause}")]
    File { operator: usize, split: usize, uri: String, cause: Box<ScanError> },
    #[error("cannot use a spill file in {}: {cause}", directory.display())]
    Spill { directory: PathBuf, cause: std::io::Error },
}

impl Error {
    /// Whether a particular row may have caused this error, so that Spark would not throw it if it
    /// read fewer rows. [`HostError`]s count, because they include the errors of Spark's own
    /// operators.
    pub(crate) fn may_be_row_error(&self) -> bool {
        matches!(self, Self::Expression(_) | Self::Overflow { .. } | Self::Host(_))
    }

    pub fn to_failure(&self) -> proto::Failure {
        let long = |value: i64| Some(Value::Integer(value.into()).encode(&DataType::Long));
        let kind = match self {
            Self::Memory(refusal) => {
                Some(Kind::Memory(proto::MemoryFailure { requested: refusal.requested as u64 }))
            }
            Self::Expression(failure) => Some(Kind::Expression(proto::ExpressionFailure {
                operator: failure.site.operator as u32,
                expr: failure.site.expr as u32,
                args: failure
                    .args
                    .iter()
                    .map(|(value, data_type)| value.encode(data_type))
                    .collect(),
            })),
            Self::Overflow { operator, function, overflow } => {
                Some(Kind::Aggregate(proto::AggregateFailure {
                    operator: *operator as u32,
                    function: *function as u32,
                    buffer: long(overflow.total),
                    input: long(overflow.input),
                }))
            }
            Self::File { operator, split, .. } => Some(Kind::File(proto::FileFailure {
                operator: *operator as u32,
                split: *split as u32,
            })),
            Self::Spill { .. } => Some(Kind::Spill(proto::SpillFailure {})),
            Self::Plan(_) | Self::Host(_) | Self::Block(_) => None,
        };
        proto::Failure { message: self.to_string(), kind }
    }
}

/// Returns the message of a caught panic. Unwinding that is not a panic, such as that of a failed
/// allocation, has no message.
pub fn panic_message(payload: &(dyn std::any::Any + Send)) -> Option<&str> {
    payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied())
}
