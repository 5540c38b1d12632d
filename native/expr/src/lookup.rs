//! Reads of a join's hash table, as expressions. This makes a probe one more step of a fused
//! segment, and lets a build-side column be read only for the rows that need it.

use std::sync::Arc;

use arrow_array::ArrayRef;
use bellows_vector::{gather_nullable, values};

use crate::function::Function;

/// Finds keys in a join's hash table.
pub trait KeyIndex: Send + Sync {
    /// For each row, returns the table entry of its key as an `INT`, or null if the key is absent.
    fn find(&self, keys: &[ArrayRef], rows: usize) -> ArrayRef;

    /// If the key is a single integer and the table is an array indexed by it, returns the smallest
    /// key and the entries for consecutive keys from there. An absent key's entry is negative, and
    /// the slice ends with one extra negative entry.
    fn dense(&self) -> Option<(i64, &[i32])>;
}

/// A read of a join's build side.
#[derive(Clone)]
pub enum Lookup {
    /// Maps join keys to their entry in the hash table.
    Probe(Arc<dyn KeyIndex>),
    /// Maps a build-side row number to that row's value in this column.
    Fetch(ArrayRef),
}

impl Lookup {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Probe(_) => "probe",
            Self::Fetch(_) => "fetch",
        }
    }

    pub(crate) fn function(&self) -> Function {
        match self.clone() {
            Self::Probe(index) => Function::new(move |args, rows| {
                let keys: Vec<_> = args.iter().map(|key| key.clone().into_array(rows)).collect();
                index.find(&keys, rows).into()
            }),
            Self::Fetch(column) => Function::new(move |args, _| {
                gather_nullable(&column, values(&args[0].array), args[0].array.nulls()).into()
            }),
        }
    }
}
