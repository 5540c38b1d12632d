//! Pre-filter for a sort under `rank() <= k`: keeps each window partition's k best sort keys so
//! far, and drops rows that cannot reach the top k.
//!
//! Only a fixed-size prefix of the first order key is compared. A row is dropped only if its prefix
//! is strictly worse than the k best, so ties are kept.

use bellows_hash::{KeyLayout, KeyTable};
use bellows_plan::{DataType, Ranks, SortKey};
use bellows_sort::KeyColumn;
use bellows_vector::Batch;

/// The filter reserves no memory, so the sort discards a filter that grows past this size.
const MAX_BYTES: usize = 2 << 20;

pub struct TopKPrefilter {
    ranks: Ranks,
    partition_columns: Vec<usize>,
    /// The first order key after the partition keys, and its type.
    order: (SortKey, DataType),
    partitions: KeyTable,
    /// For each partition, the smallest key prefixes so far, in ascending order.
    best: Vec<Vec<u128>>,
    /// The total number of prefixes in `best`.
    prefix_count: usize,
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
            prefix_count: 0,
        }
    }

    /// Whether the filter has outgrown [`MAX_BYTES`], at an estimated 32 bytes for each prefix and
    /// 64 for each partition.
    pub fn is_full(&self) -> bool {
        self.partitions.used_bytes() + 32 * self.prefix_count + 64 * self.best.len() > MAX_BYTES
    }

    pub fn filter(&mut self, batch: Batch) -> Batch {
        let ids =
            self.partitions.insert(&batch.select_columns(&self.partition_columns), batch.rows);
        self.best.resize(self.partitions.len(), Vec::new());
        let (key, data_type) = &self.order;
        let column = KeyColumn::new(&batch.columns[key.column], data_type, *key);
        let Ranks { limit, is_dense, .. } = self.ranks;
        let mut selection = Vec::new();
        for (row, id) in ids.into_iter().enumerate() {
            let (best, prefix) = (&mut self.best[id as usize], column.key_prefix(row));
            if best.len() == limit && best.last().is_none_or(|&worst| worst < prefix) {
                continue;
            }
            selection.push(row as u32);
            let position = best.partition_point(|&other| other <= prefix);
            // Under `dense_rank`, equal keys share one rank, so a repeated prefix is not added.
            if position < limit && !(is_dense && best[..position].last() == Some(&prefix)) {
                self.prefix_count += usize::from(best.len() < limit);
                best.truncate(limit - 1);
                best.insert(position, prefix);
            }
        }
        if selection.len() == batch.rows { batch.clone() } else { batch.gather(&selection) }
    }
}
