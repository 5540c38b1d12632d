//! Random access to one data page of a flat column, and the [`RowSelection`] that says which rows
//! to read.
//!
//! A page returns rows as indices into an array of values, whether that array is the chunk's
//! dictionary or the page's own `PLAIN` values.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer};
use bellows_vector::pack_bits;

use crate::chunk::ChunkPages;
use crate::data_page::{PageValues, UNLISTED_ENCODING};
use crate::hybrid::{self, HybridDecoder};
use crate::{Result, simd};

/// If fewer than one row in this many is selected, looking up each selected row is faster than
/// decoding the whole range.
const SPARSE_RATIO: usize = 10;

/// Some rows of a row group, in ascending order.
#[derive(Clone)]
pub enum RowSelection<'a> {
    /// Every row in a range.
    Range(Range<usize>),
    /// A selection vector.
    Indices(&'a [u32]),
}

impl RowSelection<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(span) => span.len(),
            Self::Indices(rows) => rows.len(),
        }
    }

    pub fn first(&self) -> Option<usize> {
        match self {
            Self::Range(span) => span.clone().next(),
            Self::Indices(rows) => rows.first().map(|&row| row as usize),
        }
    }

    /// Removes and returns the rows before `end`.
    pub fn take_before(&mut self, end: usize) -> Self {
        match self {
            Self::Range(span) => {
                let cut = end.min(span.end);
                Self::Range(std::mem::replace(&mut span.start, cut)..cut)
            }
            Self::Indices(rows) => {
                let taken;
                (taken, *rows) = rows.split_at(rows.partition_point(|&row| (row as usize) < end));
                Self::Indices(taken)
            }
        }
    }
}

/// Which rows of a page are not null. A page stores no value for a null row, so a row's value is
/// found by counting the valid rows before it.
struct Validity {
    bits: BooleanBuffer,
    /// For each 64-bit word of the bitmap, the number of valid rows before that word.
    ranks: Vec<u32>,
}

impl Validity {
    fn new(words: Vec<u64>, rows: usize) -> Self {
        let mut valid_count = 0;
        let ranks = words.iter().map(|word| {
            valid_count += word.count_ones();
            valid_count - word.count_ones()
        });
        Self { ranks: ranks.collect(), bits: BooleanBuffer::new(Buffer::from_vec(words), 0, rows) }
    }

    /// The number of valid rows before `row`, which is the position of the row's value.
    #[inline]
    fn rank(&self, row: usize) -> usize {
        // `row` may be one past the last row. That read is in bounds, because `decode_validity` ends
        // the bitmap with a spare word.
        let word = u64::from_le_bytes(self.bits.values().as_chunks().0[row / 64]);
        (self.ranks[row / 64] + (word & ((1 << (row % 64)) - 1)).count_ones()) as usize
    }
}

/// A decompressed data page of a flat column.
pub struct FlatPage {
    /// The rows of the row group that the page holds.
    pub rows: Range<usize>,
    /// The page's own non-null values, or the chunk's dictionary.
    pub values: ArrayRef,
    /// `None` if the page has no nulls.
    validity: Option<Validity>,
    /// The index in `values` of each non-null row. `None` if `values` holds those rows in order.
    indices: Option<HybridDecoder>,
}

impl FlatPage {
    /// Reads the chunk's next page. `start` is the page's first row in the row group.
    pub fn read_next(chunk: &mut ChunkPages, start: usize) -> Result<Self> {
        let page = chunk.read_page()?;
        let (rows, is_optional) = (page.entries, chunk.max_definition > 0);
        let validity =
            is_optional.then(|| hybrid::decode_validity(&page.definitions, rows)).transpose()?;
        let validity = validity.map(|words| Validity::new(words, rows));
        let count = validity.as_ref().map_or(rows, |validity| validity.rank(rows));
        let PageValues::RandomAccess(values, indices) = chunk.values(&page, count)? else {
            return Err(UNLISTED_ENCODING);
        };
        Ok(Self {
            rows: start..start + rows,
            values,
            validity: validity.filter(|_| count < rows),
            indices,
        })
    }

    /// Returns `rows` as a slice of the page's values. That is possible only for a range of rows,
    /// in a page with neither nulls nor indices.
    pub fn zero_copy_slice(&self, rows: &RowSelection) -> Option<ArrayRef> {
        let (RowSelection::Range(span), None, None) = (rows, &self.validity, &self.indices) else {
            return None;
        };
        Some(self.values.slice(span.start - self.rows.start, span.len()))
    }

    /// For each of `rows`, appends its index in `values` to `indices`, and whether it is non-null
    /// to `valid`. A null row gets the index zero.
    pub fn read(
        &self,
        rows: &RowSelection,
        indices: &mut Vec<u32>,
        valid: &mut BooleanBufferBuilder,
    ) {
        let first = self.rows.start;
        match rows {
            RowSelection::Range(span) => {
                self.read_span(span.start - first..span.end - first, indices);
                match &self.validity {
                    Some(validity) => {
                        valid.append_buffer(&validity.bits.slice(span.start - first, span.len()))
                    }
                    None => valid.append_n(span.len(), true),
                }
            }
            RowSelection::Indices(rows) => {
                let page_rows = || rows.iter().map(|&row| row as usize - first);
                let span = rows[0] as usize - first..rows[rows.len() - 1] as usize - first + 1;
                if rows.len() * SPARSE_RATIO < span.len() {
                    self.read_sparse(span.start, page_rows(), indices);
                } else {
                    let mut span_indices = Vec::new();
                    self.read_span(span.clone(), &mut span_indices);
                    indices.extend(page_rows().map(|row| span_indices[row - span.start]));
                }
                match &self.validity {
                    Some(Validity { bits, .. }) => {
                        let bytes = bits.values();
                        let flags: Vec<u8> =
                            page_rows().map(|row| bytes[row / 8] >> (row % 8) & 1).collect();
                        valid.append_buffer(&pack_bits(&flags));
                    }
                    None => valid.append_n(rows.len(), true),
                }
            }
        }
    }

    /// Appends the index of every row in `span`, which counts from the start of the page.
    fn read_span(&self, span: Range<usize>, indices: &mut Vec<u32>) {
        let read = |first: usize, out: &mut [u32]| match &self.indices {
            Some(hybrid) => hybrid.read(first, out),
            None => out.iter_mut().zip(first as u32..).for_each(|(slot, index)| *slot = index),
        };
        let start = indices.len();
        // `simd::expand` writes eight rows at a time, and reads past the last value. So both its
        // output and its input are padded.
        indices.resize(start + span.len().next_multiple_of(8), 0);
        match &self.validity {
            None => read(span.start, &mut indices[start..start + span.len()]),
            Some(validity) => {
                let values = validity.rank(span.start)..validity.rank(span.end);
                let mut dense = vec![0; values.len() + 16];
                read(values.start, &mut dense[..values.len()]);
                let masks = validity.bits.slice(span.start, span.len()).sliced();
                simd::expand(&dense, &masks, &mut indices[start..]);
            }
        }
        indices.truncate(start + span.len());
    }

    /// Appends the index of each of `rows`, by looking them up one at a time. The rows count from
    /// the start of the page, and none is before `first`.
    fn read_sparse(&self, first: usize, rows: impl Iterator<Item = usize>, indices: &mut Vec<u32>) {
        let rank = |row| self.validity.as_ref().map_or(row, |validity| validity.rank(row));
        let mut cursor = self.indices.as_ref().map(|hybrid| hybrid.cursor(rank(first)));
        indices.extend(rows.map(|row| match &mut cursor {
            _ if self.validity.as_ref().is_some_and(|validity| !validity.bits.value(row)) => 0,
            Some(cursor) => cursor(rank(row)),
            None => rank(row) as u32,
        }));
    }
}
