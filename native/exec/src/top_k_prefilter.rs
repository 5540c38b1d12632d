//! Drops, before a sort, rows that enough others of their partition are known to come before.

use bellows_hash::{KeyLayout, KeyTable};
use bellows_plan::{DataType, Ranks, SortKey};
use bellows_sort::KeyColumn;
use bellows_vector::Batch;

/// It holds no reservation, and so gives up at this size.
const MAX_BYTES: usize = 2 << 20;

pub struct TopKPrefilter {
    ranks: Ranks,
    partition_columns: Vec<usize>,
    order: (SortKey, DataType),
    partitions: KeyTable,
    /// For each partition, the least leading digits so far of the first order key, ascending.
    best: Vec<Vec<u128>>,
    digits: usize,
}

impl TopKPrefilter {
    pub fn new(types: &[DataType], keys: &[SortKey], ranks: Ranks) -> Self {
        let columns: Vec<usize> =
            keys[..ranks.partition_keys].iter().map(|key| key.column).collect();
        let layouts: Vec<_> = columns.iter().map(|&column| types[column].physical()).collect();
        let order = keys[ranks.partition_keys];
        Self {
            ranks,
            partition_columns: columns,
            order: (order, types[order.column].clone()),
            partitions: KeyTable::new(KeyLayout::new(&layouts, true), Vec::new()),
            best: Vec::new(),
            digits: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.partitions.used_bytes() + 32 * self.digits + 64 * self.best.len() > MAX_BYTES
    }

    pub fn filter(&mut self, batch: Batch) -> Batch {
        let ids = self.partitions.insert(&batch.pick(&self.partition_columns), batch.rows);
        self.best.resize(self.partitions.len(), Vec::new());
        let (key, data_type) = &self.order;
        let column = KeyColumn::new(&batch.columns[key.column], data_type, *key);
        let Ranks { limit, is_dense, .. } = self.ranks;
        let mut kept = Vec::new();
        for (row, id) in ids.into_iter().enumerate() {
            let (best, digit) = (&mut self.best[id as usize], column.leading_digit(row));
            if best.len() == limit && best.last().is_none_or(|&worst| worst < digit) {
                continue;
            }
            kept.push(row as u32);
            let place = best.partition_point(|&known| known <= digit);
            if place < limit && !(is_dense && best[..place].last() == Some(&digit)) {
                self.digits += usize::from(best.len() < limit);
                best.truncate(limit - 1);
                best.insert(place, digit);
            }
        }
        if kept.len() == batch.rows { batch.clone() } else { batch.gather(&kept) }
    }
}
