//! The hash table behind aggregates and joins, and hashes of whole rows.
//!
//! A table row is a run of 64-bit words: the packed key, and then any state that the caller keeps
//! for it. Compiled loops read and write the same words, so the layouts are public.

mod interner;
mod keys;
mod row_hash;
mod table;

pub use keys::{KeyField, KeyLayout};
pub use row_hash::hash_rows;
pub use table::{HASH_FACTOR, KeyTable};
