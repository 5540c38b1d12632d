//! Structs, arrays and maps, which are stored as the bytes that they have in an `UnsafeRow`.
//!
//! Operators can therefore move nested values like strings, and the JVM can read them in place. A
//! function on nested values unpacks one level into columns, computes on those columns, and packs
//! the result, which is put off while it is [`Unpacked`]. Packing must produce exactly the bytes that Spark's writer would, because both Spark
//! and the native library compare these bytes when they group.

mod array_writer;
mod lists;
mod order;
mod slots;
mod structs;
mod unpacked;

pub use array_writer::write_strings;
pub use lists::{Lists, pack_maps};
pub use order::order_keys;
pub use slots::{Part, Slots, collect_slots};
pub use structs::{field, pack_structs};
pub use unpacked::{Flat, Unpacked};
