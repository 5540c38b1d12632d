//! What a summary's state must allow, so that it can be spilled and read back.

use bellows_plan::Value;
use hashbrown::{HashMap, HashSet};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait State: Clone + Default + Send + Serialize + DeserializeOwned {
    /// About what it holds besides itself.
    fn held_bytes(&self) -> usize {
        0
    }
}

/// What a value holds besides itself.
pub(super) fn heap_bytes(value: &Value) -> usize {
    if let Value::Bytes(bytes) = value { bytes.len() + 16 } else { 0 }
}

/// What a value adds to a collection that grows by doubling.
pub(super) fn collected_bytes(value: &Value) -> usize {
    2 * size_of::<Value>() + heap_bytes(value)
}

/// The same, of a word and its count.
pub(super) const COUNTED_BYTES: usize = 40;

impl State for Option<i64> {}
impl State for [f64; 5] {}
impl State for [f64; 6] {}

impl State for Option<Value> {
    fn held_bytes(&self) -> usize {
        self.as_ref().map_or(0, heap_bytes)
    }
}

impl State for Vec<u8> {
    fn held_bytes(&self) -> usize {
        self.len()
    }
}

impl State for Vec<Value> {
    fn held_bytes(&self) -> usize {
        self.iter().map(collected_bytes).sum()
    }
}

impl State for HashSet<Value, foldhash::fast::FixedState> {
    fn held_bytes(&self) -> usize {
        self.iter().map(collected_bytes).sum()
    }
}

impl State for HashMap<u64, u64> {
    fn held_bytes(&self) -> usize {
        COUNTED_BYTES * self.len()
    }
}
