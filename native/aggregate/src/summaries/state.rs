//! The requirements on an aggregate state that is stored outside the hash table.

use bellows_plan::Value;
use hashbrown::{HashMap, HashSet};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A state that can be measured, spilled and read back.
pub trait State: Clone + Default + Send + Serialize + DeserializeOwned {
    /// Estimates the heap memory that the state owns.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// Reads the first byte of the state's heap memory, to bring it into the cache.
    fn touch(&self) -> u8 {
        0
    }
}

/// The heap memory that a value owns, including the 16-byte header of its `Arc`.
pub(super) fn value_heap_bytes(value: &Value) -> usize {
    if let Value::Bytes(bytes) = value { bytes.len() + 16 } else { 0 }
}

/// The memory that a value adds to a collection that grows by doubling.
pub(super) fn collection_entry_bytes(value: &Value) -> usize {
    2 * size_of::<Value>() + value_heap_bytes(value)
}

/// The memory that one entry adds to a hash map from values to counts.
pub(super) const COUNT_ENTRY_BYTES: usize = 40;

impl State for Option<i64> {}
impl State for [f64; 5] {}
impl State for [f64; 6] {}

impl State for Option<Value> {
    fn heap_bytes(&self) -> usize {
        self.as_ref().map_or(0, value_heap_bytes)
    }
}

impl State for Option<Vec<u8>> {
    fn heap_bytes(&self) -> usize {
        self.as_ref().map_or(0, Vec::capacity)
    }

    fn touch(&self) -> u8 {
        *self.as_ref().and_then(|bytes| bytes.first()).unwrap_or(&0)
    }
}

impl State for Vec<u8> {
    fn heap_bytes(&self) -> usize {
        self.len()
    }
}

impl State for Vec<Value> {
    fn heap_bytes(&self) -> usize {
        self.iter().map(collection_entry_bytes).sum()
    }
}

impl State for HashSet<Value, foldhash::fast::FixedState> {
    fn heap_bytes(&self) -> usize {
        self.iter().map(collection_entry_bytes).sum()
    }
}

impl State for HashMap<u64, u64> {
    fn heap_bytes(&self) -> usize {
        COUNT_ENTRY_BYTES * self.len()
    }
}
