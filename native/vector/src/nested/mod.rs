//! Structs, arrays and maps, which are held as the bytes that they are in Spark's `UnsafeRow`.
//!
//! Operators thus move them as they do strings, and the JVM reads them in place. A function takes
//! one level apart into columns, works on those, and packs the result. Packing gives the very bytes
//! that Spark's writer would, since both sides group by them.

mod lists;
mod order;
mod slots;
mod structs;

pub use lists::{Lists, pack_maps, write_strings};
pub use order::order_keys;
pub use slots::{Part, Slots, collect_slots};
pub use structs::{field, pack_structs};
