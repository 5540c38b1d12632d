//! A hash table with linear probing that gives each distinct key a dense id, in order of first
//! appearance.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;

use crate::KeyLayout;
use crate::interner::Interner;
use crate::prefetch::{PREFETCH_DISTANCE, prefetch};

/// The multiplier of the table's hash function, which compiled loops must reproduce.
///
/// A key's hash starts at zero. For each word of the key, the hash becomes the XOR of the two
/// halves of the 128-bit product `(hash ^ word) * HASH_FACTOR`. The upper 32 bits of the final hash
/// are the key's tag.
pub const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// Large enough that a few groups rarely collide, and small enough for the L1 cache.
const MIN_SLOTS: usize = 1024;
/// A table with more slots than this does not fit in the CPU cache, so its lookups prefetch.
const MAX_SLOTS_WITHOUT_PREFETCH: usize = 1 << 15;

/// Maps packed keys to ids, and stores one row of words per key.
pub struct KeyTable {
    layout: KeyLayout,
    /// The state that follows the key in a new row.
    initial_state: Vec<u64>,
    /// The rows end to end, in order of id. Each row has [`Self::stride`] words.
    rows: Vec<u64>,
    len: usize,
    /// An empty slot is zero. A used slot has the key's tag in its upper 32 bits, and the key's id
    /// plus one in its lower 32 bits. Probing starts at the tag modulo the number of slots, which
    /// is a power of two and at least twice the number of keys.
    slots: Vec<u64>,
    interner: Interner,
}

/// Calls a method with the key's width in words as its const parameter, so that the method is
/// specialised for narrow keys. The parameter is zero for keys of more than three words.
macro_rules! with_key_width {
    ($table:ident.$method:ident($($arg:expr),*)) => {
        match $table.layout.words {
            1 => $table.$method::<1>($($arg),*),
            2 => $table.$method::<2>($($arg),*),
            3 => $table.$method::<3>($($arg),*),
            _ => $table.$method::<0>($($arg),*),
        }
    };
}

impl KeyTable {
    /// Creates a table whose new rows start with `initial_state` after the key. A table without key
    /// columns always has exactly one row.
    pub fn new(layout: KeyLayout, initial_state: Vec<u64>) -> Self {
        let len = usize::from(layout.words == 0);
        let (rows, slots) = (initial_state.repeat(len), vec![0; MIN_SLOTS]);
        Self { layout, initial_state, rows, len, slots, interner: Interner::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn layout(&self) -> &KeyLayout {
        &self.layout
    }

    /// The number of words in a row, including the key.
    pub fn stride(&self) -> usize {
        self.layout.words + self.initial_state.len()
    }

    /// Exposes the table's storage, for compiled loops to probe and update.
    pub fn slots_and_rows(&mut self) -> (&[u64], &mut [u64]) {
        (&self.slots, &mut self.rows)
    }

    /// The memory that the rows and interned strings use now. Slots are not counted.
    pub fn used_bytes(&self) -> usize {
        8 * self.rows.len() + self.interner.allocated_bytes()
    }

    /// The peak memory use while `more` keys are added. A vector that must grow is counted with
    /// both its old and its new allocation.
    pub fn peak_bytes_after_adding(&self, more: usize) -> usize {
        let peak_words = |capacity: usize, needed: usize| match needed > capacity {
            true => capacity + needed.max(2 * capacity),
            false => capacity,
        };
        let rows = peak_words(self.rows.capacity(), (self.len + more) * self.stride());
        let slots = peak_words(self.slots.len(), (2 * (self.len + more)).next_power_of_two());
        8 * (rows + slots) + self.interner.allocated_bytes()
    }

    /// Makes room for `more` additional keys in one step.
    pub fn reserve(&mut self, more: usize) {
        self.rows.reserve(more * self.stride());
        self.resize((2 * (self.len + more)).next_power_of_two());
    }

    /// Returns the id of each input row's key, adding the keys that are new.
    pub fn insert(&mut self, keys: &[ArrayRef], rows: usize) -> Vec<u32> {
        if self.layout.words == 0 {
            return vec![0; rows];
        }
        let packed =
            self.layout.pack(keys, rows, |column, array| self.interner.intern(column, array));
        with_key_width!(self.insert_packed(&packed))
    }

    /// Returns the id of each input row's key, or -1 if the key is not in the table.
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Vec<i32> {
        if self.layout.words == 0 {
            return vec![0; rows];
        }
        let packed = self.layout.pack(keys, rows, |_, array| self.interner.find(array));
        with_key_width!(self.find_packed(&packed))
    }

    /// The number of words in a key, which is a compile-time constant unless `WORDS` is zero.
    fn width<const WORDS: usize>(&self) -> usize {
        if WORDS == 0 { self.layout.words } else { WORDS }
    }

    /// Computes the tag of each packed key, as [`HASH_FACTOR`] describes.
    fn tags<const WORDS: usize>(&self, packed: &[u64]) -> Vec<u32> {
        let mix = |hash: u64, word: &u64| {
            let product = u128::from(hash ^ word) * u128::from(HASH_FACTOR);
            product as u64 ^ (product >> 64) as u64
        };
        let keys = packed.chunks_exact(self.width::<WORDS>());
        keys.map(|key| (key.iter().fold(0, mix) >> 32) as u32).collect()
    }

    fn insert_packed<const WORDS: usize>(&mut self, packed: &[u64]) -> Vec<u32> {
        let tags = self.tags::<WORDS>(packed);
        let mut ids = Vec::with_capacity(tags.len());
        for (index, key) in packed.chunks_exact(self.width::<WORDS>()).enumerate() {
            self.prefetch_ahead(&tags[index..]);
            ids.push(self.search::<WORDS>(key, tags[index]).unwrap_or_else(|empty_slot| {
                self.rows.extend_from_slice(key);
                self.rows.extend_from_slice(&self.initial_state);
                self.len += 1;
                self.slots[empty_slot] = u64::from(tags[index]) << 32 | self.len as u64;
                if self.len * 2 > self.slots.len() {
                    self.resize(self.slots.len() * 2);
                }
                self.len as u32 - 1
            }));
        }
        ids
    }

    fn find_packed<const WORDS: usize>(&self, packed: &[u64]) -> Vec<i32> {
        let tags = self.tags::<WORDS>(packed);
        // This is a `for` loop because the key's width would not be a constant inside an iterator's
        // closure.
        let mut ids = vec![-1; tags.len()];
        for (index, key) in packed.chunks_exact(self.width::<WORDS>()).enumerate() {
            self.prefetch_ahead(&tags[index..]);
            if let Ok(id) = self.search::<WORDS>(key, tags[index]) {
                ids[index] = id as i32;
            }
        }
        ids
    }

    /// Returns the key's id or, if the key is absent, the position of the empty slot where it
    /// belongs.
    #[inline(always)]
    fn search<const WORDS: usize>(&self, key: &[u64], tag: u32) -> Result<u32, usize> {
        let (mask, words) = (self.slots.len() - 1, self.width::<WORDS>());
        let mut position = tag as usize & mask;
        loop {
            let slot = self.slots[position];
            if slot == 0 {
                return Err(position);
            }
            let id = slot as u32 - 1;
            if (slot >> 32) as u32 == tag {
                let stored_key = &self.rows[id as usize * self.stride()..][..words];
                // Compares all the words with a single branch.
                if stored_key.iter().zip(key).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0 {
                    return Ok(id);
                }
            }
            position = (position + 1) & mask;
        }
    }

    /// Prefetches in two stages: the slot of a key far ahead in `tags`, and the row of a nearer
    /// key, whose slot an earlier call prefetched.
    #[inline(always)]
    fn prefetch_ahead(&self, tags: &[u32]) {
        if self.slots.len() > MAX_SLOTS_WITHOUT_PREFETCH && tags.len() > 2 * PREFETCH_DISTANCE {
            let slot = |tag: u32| &self.slots[tag as usize & (self.slots.len() - 1)];
            prefetch(slot(tags[2 * PREFETCH_DISTANCE]));
            let near_slot = *slot(tags[PREFETCH_DISTANCE]);
            // If the slot holds another key, or is empty, prefetching row 0 is harmless.
            let id_plus_one = if (near_slot >> 32) as u32 == tags[PREFETCH_DISTANCE] {
                near_slot as u32
            } else {
                0
            };
            prefetch(
                self.rows
                    .as_ptr()
                    .wrapping_add(id_plus_one.saturating_sub(1) as usize * self.stride()),
            );
        }
    }

    /// Rehashes into `size` slots, unless the table already has that many.
    fn resize(&mut self, size: usize) {
        if size <= self.slots.len() {
            return;
        }
        for slot in std::mem::replace(&mut self.slots, vec![0; size]) {
            if slot != 0 {
                let mut position = (slot >> 32) as usize & (size - 1);
                while self.slots[position] != 0 {
                    position = (position + 1) & (size - 1);
                }
                self.slots[position] = slot;
            }
        }
    }

    /// Empties the table. Returns its rows, and the buffers that their string keys point into.
    pub fn take(&mut self) -> (Vec<u64>, Arc<[Buffer]>) {
        let empty = Self::new(self.layout.clone(), self.initial_state.clone());
        let Self { rows, interner, .. } = std::mem::replace(self, empty);
        (rows, interner.into_strings().into_buffers())
    }

    /// Unpacks the key columns from some of the rows that [`Self::take`] returned.
    pub fn keys(&self, rows: &[u64], strings: &Arc<[Buffer]>) -> Vec<ArrayRef> {
        self.layout.unpack(rows, self.stride().max(1), strings)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use bellows_plan::PhysicalType;
    use bellows_vector::primitive;

    use super::*;

    #[test]
    fn keys_with_the_same_tag_get_different_ids() {
        let mut table = KeyTable::new(KeyLayout::new(&[PhysicalType::I64], false), Vec::new());
        let keys: Vec<u64> = (0..400_000u64).map(|n| n.pow(3).rotate_left(21)).collect();
        let (tags, mut first) = (table.tags::<1>(&keys), HashMap::new());
        let pairs =
            keys.iter().zip(tags).filter_map(|(&key, tag)| Some((first.insert(tag, key)?, key)));
        let (earlier, later): (Vec<u64>, Vec<u64>) = pairs.unzip();
        let count = earlier.len();
        assert!(count > 1);

        let column = |keys: &[u64]| {
            [primitive(keys.iter().map(|&key| key as i64).collect::<Vec<_>>(), None)]
        };
        assert!(table.insert(&column(&earlier), count).into_iter().eq(0..count as u32));
        assert_eq!(table.find(&column(&later), count), vec![-1; count]);
        assert!(
            table.insert(&column(&later), count).into_iter().eq(count as u32..2 * count as u32)
        );
        let both = column(&[earlier, later].concat());
        assert!(table.find(&both, 2 * count).into_iter().eq(0..2 * count as i32));
    }
}
