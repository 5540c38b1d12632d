//! Moves a table whose key is one integer between its slots and a [`DenseIndex`].

use std::sync::Arc;

use arrow_array::ArrayRef;
use bellows_vector::{BATCH_ROWS, gather};

use super::{KeyTable, MAX_SMALL_TABLE_KEYS, MIN_SLOTS, place, tag};
use crate::dense::{DenseIndex, IntegerKeys, KeyRange};

impl KeyTable {
    /// Like [`Self::insert`], if the table has a dense index after it has seen the range of `keys`.
    pub(super) fn insert_if_dense(&mut self, keys: &[ArrayRef]) -> Option<Vec<u32>> {
        let integers = IntegerKeys::new(&self.layout, keys)?;
        self.range = KeyRange::union(self.range, integers.range());
        self.choose_index();
        let (ids, new_rows) = self.dense.as_mut()?.insert(&integers, self.len);
        let new_keys = [gather(&keys[0], &new_rows)];
        let packed = self.layout.pack(&new_keys, new_rows.len(), |_, _| unreachable!());
        match self.layout.words {
            1 => packed.chunks_exact(1).for_each(|key| self.append::<1>(key)),
            _ => packed.chunks_exact(2).for_each(|key| self.append::<2>(key)),
        }
        Some(ids)
    }

    /// Changes between the slots and a dense index, if the range of the keys calls for that.
    fn choose_index(&mut self) {
        let Some(range) = self.range else { return };
        match self.dense.as_mut().map(|dense| dense.cover(range, self.len)) {
            Some(false) => {
                self.dense = None;
                self.slots = vec![0; (2 * self.len).next_power_of_two()];
                let stored = self.rows.chunks_exact(self.stride()).take(self.len);
                for (row, id_plus_one) in stored.zip(1..) {
                    let tag = tag(&row[..self.layout.words]);
                    place(&mut self.slots, u64::from(tag) << 32 | id_plus_one);
                }
            }
            None if self.len > MAX_SMALL_TABLE_KEYS && range.is_dense_for(self.len) => {
                self.slots = vec![0; MIN_SLOTS];
                let (mut dense, stride) = (DenseIndex::new(range), self.stride());
                let chunks = self.rows[..self.len * stride].chunks(BATCH_ROWS * stride);
                for (rows, first_id) in chunks.zip((0..).step_by(BATCH_ROWS)) {
                    let keys = self.keys(rows, &Arc::default());
                    let keys =
                        IntegerKeys::new(&self.layout, &keys).expect("the key is an integer");
                    dense.insert(&keys, first_id);
                }
                self.dense = Some(dense);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use bellows_plan::PhysicalType;
    use bellows_vector::primitive;

    use super::*;
    use crate::KeyLayout;

    #[test]
    fn ids_survive_each_change_of_index() {
        let mut table = KeyTable::new(KeyLayout::new(&[PhysicalType::I64], true), vec![7]);
        let (mut expected, mut indexes) = (HashMap::new(), Vec::new());
        // Keys that spread downwards and upwards, with an outlier that the range later catches up with.
        for step in 0..120i64 {
            let mut keys: Vec<i64> =
                (0..2000).map(|n| (step * 1500 + n) * [1, -3][n as usize % 2]).collect();
            keys.extend(match step {
                20 => Some(1_900_000),
                110 => Some(i64::MIN),
                _ => None,
            });
            let valid: Vec<bool> = (0..keys.len()).map(|row| step < 10 || row % 50 != 1).collect();
            let ids = keys.iter().zip(&valid).map(|(&key, &is_valid)| {
                let next_id = expected.len() as u32;
                *expected.entry(is_valid.then_some(key)).or_insert(next_id)
            });
            let ids: Vec<u32> = ids.collect();
            let column = [primitive(keys, Some(valid.into()))];
            assert_eq!(table.insert(&column, ids.len()), ids);
            assert_eq!(
                table.find(&column, ids.len()),
                ids.iter().map(|&id| id as i32).collect::<Vec<_>>()
            );
            assert_eq!(table.find(&[primitive(vec![i64::MAX, -2], None)], 2), [-1, -1]);
            indexes.push(table.dense.is_some());
        }
        indexes.dedup();
        assert_eq!(indexes, [false, true, false, true, false]);
        let (rows, _) = table.take();
        assert!(rows.len() == 3 * expected.len() && rows.chunks(3).all(|row| row[2] == 7));
    }
}
