//! The rows of a file that a table format has deleted, by a deletion vector or by delete files.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::Result;

/// A set of row indices within one file. The default set is empty.
#[derive(Default)]
pub struct DeletedRows {
    listed: RoaringTreemap,
    /// Whether `listed` has the rows that remain, as it may when Delta reads a change feed.
    lists_remaining: bool,
}

impl DeletedRows {
    /// Reads a 64-bit Roaring bitmap in its portable format, which Delta and Iceberg both use.
    pub fn new(bitmap: &[u8], lists_remaining: bool) -> Result<Self> {
        Ok(Self { listed: RoaringTreemap::deserialize_from(bitmap)?, lists_remaining })
    }

    /// Deletes `rows`, none of which may be negative. This is fastest if they ascend.
    pub fn delete_all(&mut self, rows: &[i64]) {
        let bitmaps = rows.chunk_by(|a, b| a >> 32 == b >> 32).map(|run| {
            let low_bits = run.iter().map(|&row| row as u32);
            let bitmap = RoaringBitmap::from_sorted_iter(low_bits.clone());
            ((run[0] >> 32) as u32, bitmap.unwrap_or_else(|_| low_bits.collect()))
        });
        for added in bitmaps.map(|bitmap| RoaringTreemap::from_bitmaps([bitmap])) {
            if self.lists_remaining {
                self.listed -= added;
            } else {
                self.listed |= &added;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && !self.lists_remaining
    }

    pub fn memory_bytes(&self) -> usize {
        self.listed.serialized_size()
    }

    /// Returns one bit for each of `rows`, which is set if the row is deleted.
    pub fn mask(&self, rows: Range<u64>) -> BooleanBuffer {
        let length = (rows.end - rows.start) as usize;
        let mut mask = BooleanBufferBuilder::new(length);
        mask.append_n(length, self.lists_remaining);
        // Each 32-bit bitmap holds the indices that share their high 32 bits.
        for (high, bitmap) in self.listed.bitmaps() {
            let base = u64::from(high) << 32;
            let Ok(first) = u32::try_from(rows.start.saturating_sub(base)) else { continue };
            let listed = bitmap.range(first..).map(|low| base + u64::from(low));
            for row in listed.take_while(|&row| row < rows.end) {
                mask.set_bit((row - rows.start) as usize, !self.lists_remaining);
            }
        }
        mask.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_spans_the_boundary_between_two_bitmaps() {
        let boundary = 1 << 32;
        let mut bytes = Vec::new();
        let listed = [3, boundary - 1, boundary + 1, boundary + 3, 5 * boundary];
        RoaringTreemap::from(listed).serialize_into(&mut bytes).unwrap();
        let deleted = |lists_remaining| {
            let rows = DeletedRows::new(&bytes, lists_remaining).unwrap();
            rows.mask(boundary - 2..boundary + 3).set_indices().collect::<Vec<_>>()
        };
        assert_eq!(deleted(false), [1, 3]);
        assert_eq!(deleted(true), [0, 2, 4]);
    }
}
