//! How much memory rows take once they are copied, as strings that are only viewed will be.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};

use crate::{Batch, MAX_INLINE};

fn slot_bytes(array: &ArrayRef) -> usize {
    match array.as_binary_view_opt() {
        Some(_) => 16,
        None => array.data_type().primitive_width().unwrap_or(1),
    }
}

fn long_strings(array: &ArrayRef) -> Option<&BinaryViewArray> {
    array.as_binary_view_opt().filter(|strings| !strings.data_buffers().is_empty())
}

fn outside(view: u128) -> usize {
    if view as u32 > MAX_INLINE as u32 { view as u32 as usize } else { 0 }
}

pub fn array_bytes(array: &ArrayRef) -> usize {
    let strings = |own: &BinaryViewArray| own.views().iter().map(|&view| outside(view)).sum();
    array.len() * slot_bytes(array) + long_strings(array).map_or(0, strings)
}

impl Batch {
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(array_bytes).sum()
    }

    /// Its first rows, at least one and otherwise within both bounds, and any that are left.
    pub fn split(self, rows: usize, bytes: usize) -> (Self, Option<Self>) {
        let mut first = if rows < self.rows { self.slice(0, rows) } else { self.clone() };
        if first.bytes() > bytes {
            let slots: usize = self.columns.iter().map(slot_bytes).sum();
            let strings: Vec<_> = self.columns.iter().filter_map(long_strings).collect();
            let mut total = 0;
            let fitting = (0..first.rows).take_while(|&row| {
                total += slots + strings.iter().map(|own| outside(own.views()[row])).sum::<usize>();
                total <= bytes
            });
            first = self.slice(0, fitting.count().max(1));
        }
        let rest = (first.rows < self.rows).then(|| self.slice(first.rows, self.rows - first.rows));
        (first, rest)
    }
}
