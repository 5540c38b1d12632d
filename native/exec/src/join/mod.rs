//! Hash joins and nested loops.

mod fused;
mod pairs;
mod shared;
mod table;

pub use fused::{fetch_build_columns, fuse, guard, is_fusible, output};
pub use pairs::Pairs;
pub use shared::{release_shared_table, shared_table};
pub use table::JoinTable;
