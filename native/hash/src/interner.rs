//! Interns long strings. Equal strings get identical views, so the hash table can compare and hash
//! a string key as two words.

use std::hash::BuildHasher;

use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::ScalarBuffer;
use bellows_vector::{MAX_INLINE, StringArena};
use hashbrown::HashTable;

/// The view that a lookup returns for a string that was never interned. No real view has this
/// length, so it matches no key.
const NOT_INTERNED: u128 = u32::MAX as u128;

#[derive(Default)]
pub struct Interner {
    strings: StringArena,
    /// The hash and the view of each interned string. Storing the hash lets the table grow without
    /// reading any string.
    interned: HashTable<(u64, [u64; 2])>,
    hasher: foldhash::fast::RandomState,
    /// For each key column, the last input array and its interned views. Grouping sets pass the
    /// same array several times in a row.
    last_arrays: Vec<Option<(BinaryViewArray, ScalarBuffer<u128>)>>,
}

impl Interner {
    /// Returns the interned view of each row, adding the strings that are new. `column` is the
    /// array's position among the key columns.
    pub fn intern(&mut self, column: usize, array: &BinaryViewArray) -> ScalarBuffer<u128> {
        self.last_arrays.resize(self.last_arrays.len().max(column + 1), None);
        let is_same = |last: &BinaryViewArray| {
            last.views().ptr_eq(array.views()) && last.nulls() == array.nulls()
        };
        match &self.last_arrays[column] {
            // With no data buffers every string is inline, so equal strings already have equal
            // views.
            _ if array.data_buffers().is_empty() => array.views().clone(),
            Some((last, views)) if is_same(last) => views.clone(),
            _ => {
                let views = self.intern_uncached(array);
                self.last_arrays[column] = Some((array.clone(), views.clone()));
                views
            }
        }
    }

    fn intern_uncached(&mut self, array: &BinaryViewArray) -> ScalarBuffer<u128> {
        map_long_views(array, |string| {
            let hash = self.hasher.hash_one(string);
            self.lookup(hash, string).unwrap_or_else(|| {
                let view = self.strings.add(string);
                let entry = (hash, [view as u64, (view >> 64) as u64]);
                self.interned.insert_unique(hash, entry, |(hash, _)| *hash);
                view
            })
        })
    }

    /// Like [`Self::intern`], but returns [`NOT_INTERNED`] for a new string instead of adding it.
    pub fn find(&self, array: &BinaryViewArray) -> ScalarBuffer<u128> {
        map_long_views(array, |string| {
            self.lookup(self.hasher.hash_one(string), string).unwrap_or(NOT_INTERNED)
        })
    }

    fn lookup(&self, hash: u64, string: &[u8]) -> Option<u128> {
        let view = |words: &[u64; 2]| u128::from(words[0]) | u128::from(words[1]) << 64;
        let is_equal = |(stored_hash, words): &(u64, _)| {
            *stored_hash == hash && self.strings.get(view(words)) == string
        };
        self.interned.find(hash, is_equal).map(|(_, words)| view(words))
    }

    pub fn allocated_bytes(&self) -> usize {
        self.strings.allocated_bytes() + self.interned.allocation_size()
    }

    pub fn into_strings(self) -> StringArena {
        self.strings
    }
}

/// Replaces the view of each string that is not inline with `f(string)`.
///
/// Strings from a Parquet dictionary or a join's build side repeat with the same view, so a small
/// cache of recent results avoids many calls to `f`.
fn map_long_views(array: &BinaryViewArray, mut f: impl FnMut(&[u8]) -> u128) -> ScalarBuffer<u128> {
    if array.data_buffers().is_empty() {
        return array.views().clone();
    }
    // Pairs of a view and its result, indexed by a hash of the view's offset.
    let mut recent = [(0u128, 0u128); 256];
    // A view's lowest 32 bits are its length, and its highest 32 bits are its offset.
    let map = |(row, &view): (usize, &u128)| {
        if view as u32 as usize <= MAX_INLINE || array.is_null(row) {
            return view;
        }
        let slot = &mut recent[(((view >> 96) as u32).wrapping_mul(0x9e37_79b1) >> 24) as usize];
        let (cached_view, result) = slot;
        if *cached_view != view {
            (*cached_view, *result) = (view, f(array.value(row)));
        }
        *result
    };
    array.views().iter().enumerate().map(map).collect::<Vec<_>>().into()
}
