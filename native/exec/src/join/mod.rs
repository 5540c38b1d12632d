//! Hash joins and nested loops.

mod build;
mod condition;
mod failed;
mod first_match;
mod fused;
mod pairs;
mod shared;
mod spilled;
mod table;

pub use build::{BuildSide, SpilledSide};
pub use failed::{FailAtKey, FailInOrder};
pub use fused::{fetch_build_columns, fuse, is_fusible, output};
pub use pairs::Pairs;
pub use shared::{release_idle_tables, release_shared_table, release_spilled_tables};
pub use spilled::SpilledJoin;
pub use table::JoinTable;
