//! Assigns each row to the shuffle partition that Spark would assign it to.

use arrow_array::ArrayRef;
use bellows_expr::murmur3_column;
use bellows_plan::{DataType, Partitioning};
use bellows_vector::{Batch, from_values};

use bellows_sort::KeyColumn;

/// The seed of Spark's `HashPartitioning`.
const SEED: i32 = 42;

pub struct Partitioner {
    /// The number of partitions.
    count: usize,
    partitioning: Partitioning,
    types: Vec<DataType>,
    /// For range partitioning, one array per key, with the upper bound of every partition except
    /// the last.
    bounds: Vec<ArrayRef>,
    /// For round-robin partitioning, the partition that received the last row.
    position: usize,
}

impl Partitioner {
    /// With round-robin partitioning, the first row goes to the partition after `start`.
    pub fn new(
        count: usize,
        partitioning: &Partitioning,
        types: &[DataType],
        start: usize,
    ) -> Self {
        let bounds = match partitioning {
            Partitioning::Range { keys, bounds } => {
                let array = |(key, values): (&bellows_plan::SortKey, &Vec<_>)| {
                    from_values(values, types[key.column].physical())
                };
                keys.iter().zip(bounds).map(array).collect()
            }
            _ => Vec::new(),
        };
        Self {
            count,
            partitioning: partitioning.clone(),
            types: types.into(),
            bounds,
            position: start,
        }
    }

    /// Returns the partition of each row.
    pub fn partitions(&mut self, batch: &Batch) -> Vec<u32> {
        match &self.partitioning {
            _ if self.count == 1 => vec![0; batch.rows],
            Partitioning::RoundRobin => {
                let first = self.position + 1;
                self.position = (self.position + batch.rows) % self.count;
                (first..first + batch.rows).map(|turn| (turn % self.count) as u32).collect()
            }
            Partitioning::Hash(columns) => {
                let mut hashes = vec![SEED; batch.rows];
                for &column in columns {
                    murmur3_column(&batch.columns[column], &self.types[column], &mut hashes);
                }
                // Computes Spark's `pmod(hash, count)` with doubles, because floating-point
                // division is vectorised and integer division is not. The result is exact, since
                // both operands fit in 32 bits.
                let count = self.count as f64;
                let modulo = |hash: f64| hash - (hash / count).floor() * count;
                hashes.into_iter().map(|hash| modulo(hash.into()) as u32).collect()
            }
            Partitioning::Range { keys, .. } => {
                let columns = keys.iter().zip(&self.bounds).map(|(&key, bounds)| {
                    let column = |array| KeyColumn::new(array, &self.types[key.column], key);
                    (column(bounds), column(&batch.columns[key.column]))
                });
                let (bound_keys, row_keys): (Vec<_>, Vec<_>) = columns.unzip();
                let bound_rows: Vec<usize> = (0..self.count - 1).collect();
                let is_below = |bound, row| {
                    KeyColumn::compare_rows(&bound_keys, bound, &row_keys, row).is_lt()
                };
                // A row's partition is the number of bounds that sort before the row.
                let search = |row| bound_rows.partition_point(|&bound| is_below(bound, row)) as u32;
                (0..batch.rows).map(search).collect()
            }
        }
    }
}
