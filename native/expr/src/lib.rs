//! Spark's scalar semantics: kernels by family, and the vectorised evaluator that runs them.
//!
//! Only rows that Spark would evaluate may raise, so an error is a value here. A kernel marks the
//! rows that it fails on, the [`Evaluator`] carries those marks up through exactly the calls that
//! would have evaluated the row, and whoever consumes the result raises at the first that is left.
#![forbid(unsafe_code)]

mod callback;
mod descriptor;
mod evaluator;
mod fault;
mod forms;
mod function;
mod kernels;
mod lambdas;
mod liveness;
mod lookup;
mod postponed;
mod predicate;
mod program;
mod registry;
mod rowwise;
mod vector;

pub use callback::{Callback, Request, Response};
pub use descriptor::Intrinsic;
pub use evaluator::Evaluator;
pub use fault::Failure;
pub use kernels::bloom::BloomShape;
pub use kernels::decimal::{Rescale, pow10};
pub use kernels::hash::{murmur3_column, xxhash64_column};

pub use kernels::ordering::SqlOrd;
pub use lookup::{KeyIndex, Lookup};
pub use postponed::{Postponed, Usage};
pub use predicate::Predicate;
pub use program::{Node, NodeId, Program, Site};
