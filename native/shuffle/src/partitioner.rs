//! Sends each row to the partition that Spark would.

use arrow_array::ArrayRef;
use bellows_expr::murmur3_column;
use bellows_plan::{DataType, Partitioning};
use bellows_vector::{Batch, from_values};

use bellows_sort::KeyColumn;

/// The seed of Spark's `HashPartitioning`.
const SEED: i32 = 42;

pub struct Partitioner {
    count: usize,
    partitioning: Partitioning,
    types: Vec<DataType>,
    bounds: Vec<ArrayRef>,
    /// Where the last row went, when dealing in turn.
    position: usize,
}

impl Partitioner {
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
                // Exact, as both fit 32 bits, and unlike an integer division it is vectorised.
                let count = self.count as f64;
                let modulo = |hash: f64| hash - (hash / count).floor() * count;
                hashes.into_iter().map(|hash| modulo(hash.into()) as u32).collect()
            }
            Partitioning::Range { keys, .. } => {
                let columns = keys.iter().zip(&self.bounds).map(|(&key, bounds)| {
                    let column = |array| KeyColumn::new(array, &self.types[key.column], key);
                    (column(bounds), column(&batch.columns[key.column]))
                });
                let (ends, rows): (Vec<_>, Vec<_>) = columns.unzip();
                let bounds: Vec<usize> = (0..self.count - 1).collect();
                let is_below =
                    |bound, row| KeyColumn::compare_rows(&ends, bound, &rows, row).is_lt();
                let search = |row| bounds.partition_point(|&bound| is_below(bound, row)) as u32;
                (0..batch.rows).map(search).collect()
            }
        }
    }
}
