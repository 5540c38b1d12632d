//! An index for keys that are one integer in a narrow range: an array with an id for each value.
//! A lookup needs no hash and no comparison, and neighbouring keys share cache lines.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_plan::PhysicalType;
use bellows_vector::values;

use crate::KeyLayout;

/// A table changes to a dense index if its range has at most this many values for each key. It keeps
/// the index until there are twice as many, so that it does not keep changing.
const MAX_VALUES_PER_KEY: u64 = 16;

/// The smallest and the largest of some keys.
#[derive(Clone, Copy)]
pub struct KeyRange {
    min: i64,
    max: i64,
}

impl KeyRange {
    pub fn union(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self { min: a.min.min(b.min), max: a.max.max(b.max) })
    }

    fn span(self) -> u64 {
        self.max.abs_diff(self.min)
    }

    pub fn is_dense_for(self, keys: usize) -> bool {
        self.span() < MAX_VALUES_PER_KEY * keys as u64
    }
}

/// One batch of keys.
pub struct IntegerKeys {
    /// A null has the value of some key that is not null, so that it does not widen the range.
    values: Vec<i64>,
    nulls: Option<NullBuffer>,
}

impl IntegerKeys {
    /// Returns `None` unless the key is one integer of 32 or 64 bits.
    pub fn new(layout: &KeyLayout, keys: &[ArrayRef]) -> Option<Self> {
        let ([field], [array]) = (&layout.fields[..], keys) else { return None };
        let mut values: Vec<i64> = match field.physical {
            PhysicalType::I32 => values::<i32>(array).iter().map(|&key| key.into()).collect(),
            PhysicalType::I64 => values::<i64>(array).to_vec(),
            _ => return None,
        };
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        // In a layout without null bits, a null is the same key as zero.
        let is_nullable = field.null_bit.is_some();
        if let Some(nulls) = nulls {
            let first_key = nulls.valid_indices().next().filter(|_| is_nullable);
            let stand_in = first_key.map_or(0, |row| values[row]);
            (!nulls.inner()).set_indices().for_each(|row| values[row] = stand_in);
        }
        Some(Self { values, nulls: nulls.filter(|_| is_nullable).cloned() })
    }

    /// Returns `None` if every key is null.
    pub fn range(&self) -> Option<KeyRange> {
        let nulls = self.nulls.as_ref().map_or(0, NullBuffer::null_count);
        let extremes = |(min, max): (i64, i64), &key: &i64| (min.min(key), max.max(key));
        let (min, max) = self.values.iter().fold((i64::MAX, i64::MIN), extremes);
        (nulls < self.values.len()).then_some(KeyRange { min, max })
    }
}

pub struct DenseIndex {
    /// The values that have an entry.
    range: KeyRange,
    /// Each key's id plus one, or zero if the key is absent. The first entry is for null, and the
    /// others are for the values of `range`.
    entries: Vec<u32>,
}

impl DenseIndex {
    pub fn new(range: KeyRange) -> Self {
        Self { range, entries: vec![0; range.span() as usize + 2] }
    }

    pub fn bytes(&self) -> usize {
        Self::bytes_for(self.range)
    }

    pub fn bytes_for(range: KeyRange) -> usize {
        4 * (range.span() as usize + 2)
    }

    /// Grows the index to include `range`, for a table of `keys` keys. Returns false instead if the
    /// range is too sparse, or would more than double the index.
    pub fn cover(&mut self, range: KeyRange, keys: usize) -> bool {
        let (below, above) = (range.min < self.range.min, range.max > self.range.max);
        if !below && !above {
            return true;
        }
        if !range.is_dense_for(2 * keys) {
            return false;
        }
        // Growing by a fixed share of the size keeps the total cost of copying linear.
        let step = self.range.span() / if below && above { 2 } else { 1 };
        let KeyRange { min, max } = self.range;
        let grown = KeyRange {
            min: if below { min.saturating_sub_unsigned(step) } else { min },
            max: if above { max.saturating_add_unsigned(step) } else { max },
        };
        if range.min < grown.min || range.max > grown.max {
            return false;
        }
        let old = std::mem::replace(self, Self::new(grown));
        let first = 1 + min.abs_diff(grown.min) as usize;
        self.entries[0] = old.entries[0];
        self.entries[first..][..old.entries.len() - 1].copy_from_slice(&old.entries[1..]);
        true
    }

    /// The position of each key's entry. A key out of range gets a position past the last entry.
    fn positions(&self, keys: &IntegerKeys) -> Vec<usize> {
        let (min, past_last) = (self.range.min, self.range.span() + 1);
        let position = |key: &i64| 1 + (key.wrapping_sub(min) as u64).min(past_last) as usize;
        let mut positions: Vec<usize> = keys.values.iter().map(position).collect();
        if let Some(nulls) = &keys.nulls {
            (!nulls.inner()).set_indices().for_each(|row| positions[row] = 0);
        }
        positions
    }

    /// Returns the id of each key, and the rows at which new keys first appear. New keys get the ids
    /// from `next_id` up. The index must cover the keys.
    pub fn insert(&mut self, keys: &IntegerKeys, next_id: usize) -> (Vec<u32>, Vec<u32>) {
        let positions = self.positions(keys);
        // The loads of this first pass do not depend on each other, so their cache misses overlap.
        let mut ids: Vec<u32> = positions.iter().map(|&position| self.entries[position]).collect();
        let (mut new_rows, mut absent) = (vec![0; ids.len()], 0);
        for (row, id) in ids.iter_mut().enumerate() {
            new_rows[absent] = row as u32;
            absent += usize::from(*id == 0);
            *id = id.wrapping_sub(1);
        }
        // An absent key may occur several times in the batch, and is new only the first time.
        let mut added = 0;
        for index in 0..absent {
            let row = new_rows[index] as usize;
            let entry = &mut self.entries[positions[row]];
            let is_new = *entry == 0;
            *entry = std::hint::select_unpredictable(is_new, (next_id + added + 1) as u32, *entry);
            ids[row] = *entry - 1;
            new_rows[added] = row as u32;
            added += usize::from(is_new);
        }
        new_rows.truncate(added);
        (ids, new_rows)
    }

    /// Returns the id of each key, or -1 if the key is absent.
    pub fn find(&self, keys: &IntegerKeys) -> Vec<i32> {
        let id = |position| self.entries.get(position).map_or(-1, |&entry: &u32| entry as i32 - 1);
        self.positions(keys).into_iter().map(id).collect()
    }
}
