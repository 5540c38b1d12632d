//! Gives equal long strings equal views, so that a key is compared and hashed as plain words.

use std::hash::BuildHasher;

use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::ScalarBuffer;
use bellows_vector::{MAX_INLINE, Strings};
use hashbrown::HashTable;

/// Stands for a string that was never interned. No view has this length.
const UNKNOWN: u128 = u32::MAX as u128;

#[derive(Default)]
pub struct Interner {
    strings: Strings,
    /// Each view with its string's hash, so that growing reads no string.
    known: HashTable<(u64, [u64; 2])>,
    hasher: foldhash::fast::RandomState,
    /// Each column's last array with its answers, as grouping sets bring one several times in a row.
    last: Vec<Option<(BinaryViewArray, ScalarBuffer<u128>)>>,
}

impl Interner {
    pub fn intern(&mut self, column: usize, array: &BinaryViewArray) -> ScalarBuffer<u128> {
        self.last.resize(self.last.len().max(column + 1), None);
        let is_same = |last: &BinaryViewArray| {
            last.views().ptr_eq(array.views()) && last.nulls() == array.nulls()
        };
        match &self.last[column] {
            _ if array.data_buffers().is_empty() => array.views().clone(),
            Some((last, views)) if is_same(last) => views.clone(),
            _ => {
                let views = self.add(array);
                self.last[column] = Some((array.clone(), views.clone()));
                views
            }
        }
    }

    fn add(&mut self, array: &BinaryViewArray) -> ScalarBuffer<u128> {
        map_long_views(array, |string| {
            let hash = self.hasher.hash_one(string);
            self.lookup(hash, string).unwrap_or_else(|| {
                let view = self.strings.add(string);
                let entry = (hash, [view as u64, (view >> 64) as u64]);
                self.known.insert_unique(hash, entry, |(hash, _)| *hash);
                view
            })
        })
    }

    pub fn find(&self, array: &BinaryViewArray) -> ScalarBuffer<u128> {
        map_long_views(array, |string| {
            self.lookup(self.hasher.hash_one(string), string).unwrap_or(UNKNOWN)
        })
    }

    fn lookup(&self, hash: u64, string: &[u8]) -> Option<u128> {
        let view = |words: &[u64; 2]| u128::from(words[0]) | u128::from(words[1]) << 64;
        let is_equal =
            |(known, words): &(u64, _)| *known == hash && self.strings.get(view(words)) == string;
        self.known.find(hash, is_equal).map(|(_, words)| view(words))
    }

    pub fn allocated_bytes(&self) -> usize {
        self.strings.allocated_bytes() + self.known.allocation_size()
    }

    pub fn into_strings(self) -> Strings {
        self.strings
    }
}

/// Strings from a dictionary or a join's table repeat with the same view, so recent answers are kept.
fn map_long_views(array: &BinaryViewArray, mut f: impl FnMut(&[u8]) -> u128) -> ScalarBuffer<u128> {
    if array.data_buffers().is_empty() {
        return array.views().clone();
    }
    let mut recent = [(0u128, 0u128); 256];
    let map = |(row, &view): (usize, &u128)| {
        if view as u32 as usize <= MAX_INLINE || array.is_null(row) {
            return view;
        }
        let slot = &mut recent[(((view >> 96) as u32).wrapping_mul(0x9e37_79b1) >> 24) as usize];
        if slot.0 != view {
            *slot = (view, f(array.value(row)));
        }
        slot.1
    };
    array.views().iter().enumerate().map(map).collect::<Vec<_>>().into()
}
