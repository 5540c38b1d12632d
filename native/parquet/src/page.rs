//! One data page, from which any rows can be read as codes into an array of values.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer};
use bellows_vector::pack_bits;

use crate::chunk::ChunkPages;
use crate::data_page::{PageValues, UNLISTED_ENCODING};
use crate::hybrid::{self, Hybrid};
use crate::{Result, simd};

/// With fewer wanted rows than one in this many, finding each beats decoding them all.
const SPARSE: usize = 10;

/// Ascending rows of a row group.
#[derive(Clone)]
pub enum Rows<'a> {
    Span(Range<usize>),
    Listed(&'a [u32]),
}

impl Rows<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    pub fn first(&self) -> Option<usize> {
        match self {
            Self::Span(span) => span.clone().next(),
            Self::Listed(rows) => rows.first().map(|&row| row as usize),
        }
    }

    /// Removes and returns the rows before `end`.
    pub fn take_before(&mut self, end: usize) -> Self {
        match self {
            Self::Span(span) => {
                let cut = end.min(span.end);
                Self::Span(std::mem::replace(&mut span.start, cut)..cut)
            }
            Self::Listed(rows) => {
                let taken;
                (taken, *rows) = rows.split_at(rows.partition_point(|&row| (row as usize) < end));
                Self::Listed(taken)
            }
        }
    }
}

struct Validity {
    bits: BooleanBuffer,
    /// How many values come before each word of the bitmap.
    ranks: Vec<u32>,
}

impl Validity {
    fn new(words: Vec<u64>, rows: usize) -> Self {
        let mut seen = 0;
        let ranks = words.iter().map(|word| {
            seen += word.count_ones();
            seen - word.count_ones()
        });
        Self { ranks: ranks.collect(), bits: BooleanBuffer::new(Buffer::from_vec(words), 0, rows) }
    }

    /// How many values come before a row.
    #[inline]
    fn rank(&self, row: usize) -> usize {
        let word = u64::from_le_bytes(self.bits.values().as_chunks().0[row / 64]);
        (self.ranks[row / 64] + (word & ((1 << (row % 64)) - 1)).count_ones()) as usize
    }
}

pub struct Page {
    /// Its rows in the row group.
    pub rows: Range<usize>,
    /// Its own values, or the column's dictionary.
    pub values: ArrayRef,
    /// `None` if it has no null.
    validity: Option<Validity>,
    /// `None` if the values are in order.
    codes: Option<Hybrid>,
}

impl Page {
    /// Reads the next page of a flat column, whose first row is `start`.
    pub fn read_next(source: &mut ChunkPages, start: usize) -> Result<Self> {
        let page = source.read_page()?;
        let (rows, is_optional) = (page.entries, source.max_definition > 0);
        let validity =
            is_optional.then(|| hybrid::validity(&page.definitions, rows)).transpose()?;
        let validity = validity.map(|words| Validity::new(words, rows));
        let count = validity.as_ref().map_or(rows, |validity| validity.rank(rows));
        let PageValues::RandomAccess(values, codes) = source.values(&page, count)? else {
            return Err(UNLISTED_ENCODING);
        };
        Ok(Self {
            rows: start..start + rows,
            values,
            validity: validity.filter(|_| count < rows),
            codes,
        })
    }

    /// The rows as they lie in the page, if no copy is needed.
    pub fn slice(&self, rows: &Rows) -> Option<ArrayRef> {
        let (Rows::Span(span), None, None) = (rows, &self.validity, &self.codes) else {
            return None;
        };
        Some(self.values.slice(span.start - self.rows.start, span.len()))
    }

    /// Appends each row's index in `values`, or zero for a null, and whether it is valid.
    pub fn read(&self, rows: &Rows, codes: &mut Vec<u32>, valid: &mut BooleanBufferBuilder) {
        let first = self.rows.start;
        match rows {
            Rows::Span(span) => {
                self.read_span(span.start - first..span.end - first, codes);
                match &self.validity {
                    Some(own) => {
                        valid.append_buffer(&own.bits.slice(span.start - first, span.len()))
                    }
                    None => valid.append_n(span.len(), true),
                }
            }
            Rows::Listed(rows) => {
                let own = || rows.iter().map(|&row| row as usize - first);
                let span = rows[0] as usize - first..rows[rows.len() - 1] as usize - first + 1;
                if rows.len() * SPARSE < span.len() {
                    self.read_each(span.start, own(), codes);
                } else {
                    let mut all = Vec::new();
                    self.read_span(span.clone(), &mut all);
                    codes.extend(own().map(|row| all[row - span.start]));
                }
                match &self.validity {
                    Some(Validity { bits, .. }) => {
                        let bytes = bits.values();
                        let flags: Vec<u8> =
                            own().map(|row| bytes[row / 8] >> (row % 8) & 1).collect();
                        valid.append_buffer(&pack_bits(&flags));
                    }
                    None => valid.append_n(rows.len(), true),
                }
            }
        }
    }

    fn read_span(&self, span: Range<usize>, codes: &mut Vec<u32>) {
        let read = |first: usize, out: &mut [u32]| match &self.codes {
            Some(hybrid) => hybrid.read(first, out),
            None => out.iter_mut().zip(first as u32..).for_each(|(code, index)| *code = index),
        };
        let start = codes.len();
        codes.resize(start + span.len().next_multiple_of(8), 0);
        match &self.validity {
            None => read(span.start, &mut codes[start..start + span.len()]),
            Some(validity) => {
                let values = validity.rank(span.start)..validity.rank(span.end);
                let mut dense = vec![0; values.len() + 16];
                read(values.start, &mut dense[..values.len()]);
                let masks = validity.bits.slice(span.start, span.len()).sliced();
                simd::spread(&dense, &masks, &mut codes[start..]);
            }
        }
        codes.truncate(start + span.len());
    }

    fn read_each(&self, first: usize, rows: impl Iterator<Item = usize>, codes: &mut Vec<u32>) {
        let rank = |row| self.validity.as_ref().map_or(row, |validity| validity.rank(row));
        let mut cursor = self.codes.as_ref().map(|hybrid| hybrid.cursor(rank(first)));
        codes.extend(rows.map(|row| match &mut cursor {
            _ if self.validity.as_ref().is_some_and(|validity| !validity.bits.value(row)) => 0,
            Some(cursor) => cursor(rank(row)),
            None => rank(row) as u32,
        }));
    }
}
