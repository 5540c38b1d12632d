//! The protobuf schema of plans, and the typed, printable plan that is decoded from it.
//!
//! Decoding checks only the structure: every index is in range, and every column and literal has
//! its declared type. The crate that would run a call decides whether that call is supported.
#![forbid(unsafe_code)]

mod big_integer;
mod decode;
mod expr;
mod join;
mod operator;
mod print;
mod task;
mod types;
mod value;
mod window;

/// The messages of `proto/plan.proto`.
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/bellows.rs"));
}

pub use big_integer::{from_big_endian, significant_bytes};
pub use expr::{Call, Expr, ExprKind, Options};
pub use join::{Join, JoinKind};
pub use operator::{
    Aggregate, AggregateFunction, Operator, OperatorKind, Partition, Partitioning, Plan, Ranks,
    Scan, ScanColumn, SortKey,
};
pub use proto::scan::Format as ScanFormat;
pub use proto::{EvalMode, Metric};
pub use task::{ColumnOverride, EqualityDeletes, FileSplit, PositionDeletes, Task};
pub use types::{DataType, PhysicalType};
pub use value::Value;
pub use window::{FrameBound, Window, WindowFunction};

/// Why a plan cannot run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// The plan violates the rules of the schema.
    #[error("malformed plan: {0}")]
    Malformed(String),
    /// The plan is valid, but needs a feature that the native library lacks. Users see this text.
    #[error("{0}")]
    Unsupported(String),
}

/// Builds a [`PlanError::Malformed`] from format arguments.
#[macro_export]
macro_rules! malformed {
    ($($arg:tt)*) => { $crate::PlanError::Malformed(format!($($arg)*)) };
}

/// Builds a [`PlanError::Unsupported`] from format arguments.
#[macro_export]
macro_rules! unsupported {
    ($($arg:tt)*) => { $crate::PlanError::Unsupported(format!($($arg)*)) };
}
