//! A join's table as two expressions, so that a probe is one more step of a fused segment and a
//! build column is read only for the rows that come to need it.

use std::sync::Arc;

use arrow_array::ArrayRef;
use bellows_vector::{gather_nullable, values};

use crate::function::Function;

/// Finds keys in a join's table.
pub trait KeyIndex: Send + Sync {
    /// For each row, its key's entry as an `INT`, or null.
    fn find(&self, keys: &[ArrayRef], rows: usize) -> ArrayRef;

    /// If the key is one integer and the index an array: the least key, and the entries from that
    /// key on. An absent key's entry is negative, as is one more at the end.
    fn dense(&self) -> Option<(i64, &[i32])>;
}

#[derive(Clone)]
pub enum Lookup {
    /// From keys to an entry.
    Probe(Arc<dyn KeyIndex>),
    /// From a row number to that row of a column.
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
