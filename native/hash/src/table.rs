//! An open-addressed table that numbers keys in order of first appearance.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;

use crate::KeyLayout;
use crate::interner::Interner;

/// A key's hash starts at zero. For each word, it becomes the two halves of
/// `(hash ^ word) * HASH_FACTOR`, xored. Its upper half is the key's tag.
pub const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// Enough for a few groups to collide seldom, and small enough for the L1 cache.
const MIN_SLOTS: usize = 1024;
/// A table with more slots misses the cache, and is read some keys ahead.
const CACHED_SLOTS: usize = 1 << 15;
const LOOK_AHEAD: usize = 12;

pub struct KeyTable {
    layout: KeyLayout,
    /// What follows the key in a new row.
    initial: Vec<u64>,
    rows: Vec<u64>,
    len: usize,
    /// Zero, or a tag above the row's number plus one. A key's search starts at its tag, modulo
    /// the number of slots, which is a power of two and at least twice the number of keys.
    slots: Vec<u64>,
    interner: Interner,
}

/// Calls a method whose constant is the key's width in words, or zero for a wide key.
macro_rules! by_width {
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
    /// A table without key columns has its one row from the start.
    pub fn new(layout: KeyLayout, initial: Vec<u64>) -> Self {
        let len = usize::from(layout.words == 0);
        let (rows, slots) = (initial.repeat(len), vec![0; MIN_SLOTS]);
        Self { layout, initial, rows, len, slots, interner: Interner::default() }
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

    /// Words in a row.
    pub fn stride(&self) -> usize {
        self.layout.words + self.initial.len()
    }

    pub fn slots_and_rows(&mut self) -> (&[u64], &mut [u64]) {
        (&self.slots, &mut self.rows)
    }

    /// The memory that its keys and their rows use now.
    pub fn used_bytes(&self) -> usize {
        8 * self.rows.len() + self.interner.allocated_bytes()
    }

    /// The most memory held while `more` keys are added.
    pub fn bytes_with(&self, more: usize) -> usize {
        let grown = |capacity: usize, needed: usize| match needed > capacity {
            true => capacity + needed.max(2 * capacity),
            false => capacity,
        };
        let rows = grown(self.rows.capacity(), (self.len + more) * self.stride());
        let slots = grown(self.slots.len(), (2 * (self.len + more)).next_power_of_two());
        8 * (rows + slots) + self.interner.allocated_bytes()
    }

    /// Makes room for `more` keys at once.
    pub fn reserve(&mut self, more: usize) {
        self.rows.reserve(more * self.stride());
        self.resize((2 * (self.len + more)).next_power_of_two());
    }

    /// Each row's number, after adding the keys that are new.
    pub fn insert(&mut self, keys: &[ArrayRef], rows: usize) -> Vec<u32> {
        if self.layout.words == 0 {
            return vec![0; rows];
        }
        let packed =
            self.layout.pack(keys, rows, |column, array| self.interner.intern(column, array));
        by_width!(self.insert_packed(&packed))
    }

    /// Each row's number, or -1.
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Vec<i32> {
        if self.layout.words == 0 {
            return vec![0; rows];
        }
        let packed = self.layout.pack(keys, rows, |_, array| self.interner.find(array));
        by_width!(self.find_packed(&packed))
    }

    fn width<const WORDS: usize>(&self) -> usize {
        if WORDS == 0 { self.layout.words } else { WORDS }
    }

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
            self.read_ahead(&tags[index..]);
            ids.push(self.search::<WORDS>(key, tags[index]).unwrap_or_else(|free| {
                self.rows.extend_from_slice(key);
                self.rows.extend_from_slice(&self.initial);
                self.len += 1;
                self.slots[free] = u64::from(tags[index]) << 32 | self.len as u64;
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
        // Not an iterator's closure, in which the key's width would no longer be a constant.
        let mut ids = vec![-1; tags.len()];
        for (index, key) in packed.chunks_exact(self.width::<WORDS>()).enumerate() {
            self.read_ahead(&tags[index..]);
            if let Ok(id) = self.search::<WORDS>(key, tags[index]) {
                ids[index] = id as i32;
            }
        }
        ids
    }

    /// The key's number, or else the free slot where it belongs.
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
                let known = &self.rows[id as usize * self.stride()..][..words];
                if known.iter().zip(key).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0 {
                    return Ok(id);
                }
            }
            position = (position + 1) & mask;
        }
    }

    /// Starts loading the slot of a far key, and the row in the slot of a nearer one.
    #[inline(always)]
    fn read_ahead(&self, tags: &[u32]) {
        if self.slots.len() > CACHED_SLOTS && tags.len() > 2 * LOOK_AHEAD {
            let slot = |tag: u32| &self.slots[tag as usize & (self.slots.len() - 1)];
            prefetch(slot(tags[2 * LOOK_AHEAD]));
            let near = *slot(tags[LOOK_AHEAD]);
            let id = if (near >> 32) as u32 == tags[LOOK_AHEAD] { near as u32 } else { 0 };
            prefetch(
                self.rows.as_ptr().wrapping_add(id.saturating_sub(1) as usize * self.stride()),
            );
        }
    }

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

    /// Empties the table, and gives its rows with the buffers that their strings lie in.
    pub fn take(&mut self) -> (Vec<u64>, Arc<[Buffer]>) {
        let empty = Self::new(self.layout.clone(), self.initial.clone());
        let Self { rows, interner, .. } = std::mem::replace(self, empty);
        (rows, interner.into_strings().into_buffers())
    }

    /// The key columns of some of the rows that [`Self::take`] gave.
    pub fn keys(&self, rows: &[u64], strings: &Arc<[Buffer]>) -> Vec<ArrayRef> {
        self.layout.unpack(rows, self.stride().max(1), strings)
    }
}

#[inline(always)]
#[allow(unsafe_code)]
fn prefetch(word: *const u64) {
    // SAFETY: a prefetch reads nothing that the program sees, and cannot fault.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch(word.cast(), std::arch::x86_64::_MM_HINT_T0);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) word, options(nostack, readonly));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use bellows_plan::Physical;
    use bellows_vector::primitive;

    use super::*;

    #[test]
    fn keys_with_one_tag_stay_apart() {
        let mut table = KeyTable::new(KeyLayout::new(&[Physical::I64], false), Vec::new());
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
