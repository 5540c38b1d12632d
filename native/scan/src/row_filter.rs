//! A filter that a scan applies to some columns before it decodes the others.
//!
//! The operators above the scan apply the filter again, so it is skipped while it drops few rows.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_expr::Predicate;
use bellows_vector::{pack_bits, unpack_bits};

use crate::RuntimeFilter;

/// A filter that keeps a larger share of its rows than this costs more than it saves.
const MAX_SELECTIVITY: f64 = 0.7;
/// For how many batches such a filter is skipped before it is tried again.
const SKIPPED_BATCHES: u32 = 40;
/// Fewer rows than this say little about a filter's selectivity.
const MIN_SAMPLE_ROWS: usize = 64;

enum Test {
    Predicate(Predicate),
    Runtime(Arc<RuntimeFilter>),
}

pub struct RowFilter {
    test: Test,
    /// The scan's columns that it reads.
    pub columns: Vec<usize>,
    /// The share of rows that it kept when it last ran.
    pub selectivity: f64,
    batches_to_skip: u32,
    dictionary_results: Option<DictionaryResults>,
}

/// The filter's result for each entry of a dictionary, and for null.
struct DictionaryResults {
    dictionary: ArrayRef,
    of_entry: Vec<u8>,
    of_null: bool,
}

impl RowFilter {
    pub(crate) fn of_predicate(predicate: Predicate) -> Self {
        Self::new(predicate.columns().to_vec(), Test::Predicate(predicate))
    }

    pub(crate) fn of_runtime_filter(column: usize, filter: Arc<RuntimeFilter>) -> Self {
        Self::new(vec![column], Test::Runtime(filter))
    }

    fn new(columns: Vec<usize>, test: Test) -> Self {
        Self { test, columns, selectivity: 0.0, batches_to_skip: 0, dictionary_results: None }
    }

    /// Whether to apply the filter to the next batch. Call this once for each batch.
    pub fn is_due(&mut self) -> bool {
        self.batches_to_skip = self.batches_to_skip.saturating_sub(1);
        self.batches_to_skip == 0
    }

    /// Records that the filter kept `kept` of a batch's `rows`.
    pub fn record(&mut self, kept: usize, rows: usize) {
        self.selectivity = kept as f64 / rows as f64;
        if self.selectivity > MAX_SELECTIVITY && rows >= MIN_SAMPLE_ROWS {
            self.batches_to_skip = SKIPPED_BATCHES;
        }
    }

    /// The rows that pass, given an array for each of [`Self::columns`].
    pub fn test(&self, arrays: &[ArrayRef], rows: usize) -> BooleanBuffer {
        match &self.test {
            Test::Predicate(predicate) => predicate.evaluate(arrays, rows),
            Test::Runtime(filter) => filter.test(&arrays[0]),
        }
    }

    /// The same for a filter on one dictionary-encoded column. Each entry of the dictionary, which must
    /// not be empty, is tested only once. The index of a null row may be any number.
    pub fn test_dictionary(
        &mut self,
        dictionary: &ArrayRef,
        indices: &[u32],
        nulls: Option<&NullBuffer>,
    ) -> BooleanBuffer {
        let DictionaryResults { of_entry, of_null, .. } = self.results_for(dictionary);
        let last = of_entry.len() - 1;
        let flags: Vec<u8> =
            indices.iter().map(|&index| of_entry[last.min(index as usize)]).collect();
        match nulls {
            Some(nulls) if *of_null => &pack_bits(&flags) | &!nulls.inner(),
            Some(nulls) => &pack_bits(&flags) & nulls.inner(),
            None => pack_bits(&flags),
        }
    }

    fn results_for(&mut self, dictionary: &ArrayRef) -> &DictionaryResults {
        let known = self
            .dictionary_results
            .take()
            .filter(|known| Arc::ptr_eq(&known.dictionary, dictionary));
        let results = known.unwrap_or_else(|| {
            let mut of_entry = vec![0; dictionary.len().next_multiple_of(64)];
            unpack_bits(
                &self.test(std::slice::from_ref(dictionary), dictionary.len()),
                &mut of_entry,
            );
            let of_null = self.test(&[new_null_array(dictionary.data_type(), 1)], 1).value(0);
            DictionaryResults { dictionary: dictionary.clone(), of_entry, of_null }
        });
        self.dictionary_results.insert(results)
    }
}
