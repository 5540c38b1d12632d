//! Hash joins, and nested loop joins, which run as hash joins without keys.
//!
//! `build` reads the build side into a `table`. The probe side then runs in one of three ways:
//!
//! - `fused`: as expressions in a segment, if each probe row produces at most one output row.
//! - `probe`: as an operator of its own, for any other table in memory.
//! - `spilled`: a partition at a time, if the build side is on disk.

mod build;
mod condition;
mod delayed_errors;
mod first_match;
mod fused;
mod probe;
mod ranked_keys;
mod row_pairs;
mod shared;
mod spilled;
mod table;

pub use build::{BuildSide, SpilledSide};
pub use delayed_errors::{FailAtKey, FailInOrder};
pub use fused::{fetch_build_columns, fuse, is_fusible, output_columns};
pub use probe::ProbeOperator;
pub use shared::{release_idle_tables, release_shared_table, release_spilled_tables};
pub use spilled::SpilledJoin;
pub use table::JoinTable;
