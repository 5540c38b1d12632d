//! Why an execution fails, and the form in which the JVM is told.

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
    #[error("a sum overflows on adding {} to {}", overflow.input, overflow.total)]
    Overflow { operator: usize, function: usize, overflow: Overflow },
    #[error("cannot read {uri}: {cause}")]
    File { operator: usize, split: usize, uri: String, cause: Box<ScanError> },
    #[error("cannot use a spill file in {}: {cause}", directory.display())]
    Spill { directory: PathBuf, cause: std::io::Error },
}

impl Error {
    /// Whether Spark would not meet it if it pulled fewer rows. The host's errors include those of
    /// Spark's own operators.
    pub(crate) fn may_be_of_a_row(&self) -> bool {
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

/// The text of a caught panic. An unwinding that is not a panic has none.
pub fn panic_message(payload: &(dyn std::any::Any + Send)) -> Option<&str> {
    payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied())
}
