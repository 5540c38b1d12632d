//! The plan schema, and the typed, printable plan decoded from it.
//!
//! Decoding checks structure: every index is in range and every column and literal has the type
//! that it claims. Whether a call is supported is for the crate that would run it to say.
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
    Aggregate, AggregateFunction, Operator, OperatorKind, Partitioning, Plan, Ranks, Scan,
    ScanColumn, SortKey,
};
pub use proto::scan::Format as ScanFormat;
pub use proto::{EvalMode, Metric};
pub use task::{FileSplit, Task};
pub use types::{DataType, Physical};
pub use value::Value;
pub use window::{FrameBound, Window, WindowFunction};

/// Why a plan cannot run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// The plan breaks the schema's rules.
    #[error("malformed plan: {0}")]
    Malformed(String),
    /// The plan is sound but needs something that the library lacks. Users see this text.
    #[error("{0}")]
    Unsupported(String),
}

/// A [`PlanError::Malformed`] from format arguments.
#[macro_export]
macro_rules! malformed {
    ($($arg:tt)*) => { $crate::PlanError::Malformed(format!($($arg)*)) };
}

/// A [`PlanError::Unsupported`] from format arguments.
#[macro_export]
macro_rules! unsupported {
    ($($arg:tt)*) => { $crate::PlanError::Unsupported(format!($($arg)*)) };
}
