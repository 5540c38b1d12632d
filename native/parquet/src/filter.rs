//! A test that a scan applies before it decodes other columns, for as long as that pays.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use bellows_batch::{pack_bits, unpack_bits};
use bellows_expr::Predicate;

use crate::column::{ColumnReader, Piece};
use crate::page::Rows;
use crate::{KeySet, Result};

/// The operators above apply the test again, so one that keeps more than this gains nothing.
const MAX_KEPT: f64 = 0.7;
/// How many batches a test that did not pay sits out before it is tried again.
const REST: u32 = 40;

pub enum Test {
    Predicate(Predicate),
    Keys(Arc<KeySet>),
}

pub struct RowFilter {
    test: Test,
    pub columns: Vec<usize>,
    /// The share of rows that it has lately kept.
    pub kept: f64,
    resting: u32,
    verdicts: Option<Verdicts>,
}

/// The test's answer for each entry of a dictionary, and for null.
struct Verdicts {
    dictionary: ArrayRef,
    of_code: Vec<u8>,
    of_null: bool,
}

impl RowFilter {
    pub fn new(test: Test, columns: Vec<usize>) -> Self {
        Self { test, columns, kept: 0.0, resting: 0, verdicts: None }
    }

    /// Whether to apply it to the next batch.
    pub fn is_due(&mut self) -> bool {
        self.resting = self.resting.saturating_sub(1);
        self.resting == 0
    }

    pub fn record(&mut self, kept: usize, rows: usize) {
        self.kept = kept as f64 / rows as f64;
        // A few rows say little.
        if self.kept > MAX_KEPT && rows >= 64 {
            self.resting = REST;
        }
    }

    pub fn on_arrays(&self, arrays: &[ArrayRef], rows: usize) -> BooleanBuffer {
        match &self.test {
            Test::Predicate(predicate) => predicate.evaluate(arrays, rows),
            Test::Keys(keys) => keys.test(&arrays[0]),
        }
    }

    /// Tests its only column, through the dictionary where there is one.
    pub fn on_column(&mut self, reader: &mut ColumnReader, rows: Rows) -> Result<BooleanBuffer> {
        let mut passed = BooleanBufferBuilder::new(rows.len());
        for piece in reader.pieces(rows)? {
            let Piece { values, codes } = &piece;
            passed.append_buffer(&match codes {
                Some((codes, nulls)) if reader.is_dictionary(values) && !values.is_empty() => {
                    let Verdicts { of_code, of_null, .. } = self.verdicts(values);
                    let last = of_code.len() - 1;
                    let flags: Vec<u8> =
                        codes.iter().map(|&code| of_code[last.min(code as usize)]).collect();
                    match nulls {
                        Some(nulls) if *of_null => &pack_bits(&flags) | &!nulls.inner(),
                        Some(nulls) => &pack_bits(&flags) & nulls.inner(),
                        None => pack_bits(&flags),
                    }
                }
                _ => {
                    let array = piece.into_array();
                    self.on_arrays(std::slice::from_ref(&array), array.len())
                }
            });
        }
        Ok(passed.finish())
    }

    fn verdicts(&mut self, dictionary: &ArrayRef) -> &Verdicts {
        let known = self.verdicts.take().filter(|known| Arc::ptr_eq(&known.dictionary, dictionary));
        let verdicts = known.unwrap_or_else(|| {
            let mut of_code = vec![0; dictionary.len().next_multiple_of(64)];
            unpack_bits(
                &self.on_arrays(std::slice::from_ref(dictionary), dictionary.len()),
                &mut of_code,
            );
            let of_null = self.on_arrays(&[new_null_array(dictionary.data_type(), 1)], 1).value(0);
            Verdicts { dictionary: dictionary.clone(), of_code, of_null }
        });
        self.verdicts.insert(verdicts)
    }
}
