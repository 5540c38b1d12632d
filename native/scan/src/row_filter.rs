//! A filter that a scan applies to some columns before it decodes the others.
//!
//! The operators above the scan apply the same filter again, so a row filter is only an
//! optimisation. The scan skips a filter while that filter drops few rows.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_expr::Predicate;
use bellows_vector::{pack_bits, unpack_bits};

use crate::RuntimeFilter;

/// A filter that passes a larger fraction of its rows than this costs more than it saves.
const MAX_SELECTIVITY: f64 = 0.7;
/// How many batches later the scan retries a filter that exceeded [`MAX_SELECTIVITY`].
const SKIPPED_BATCHES: u32 = 40;
/// A selectivity that was measured on fewer rows than this is no reason to skip a filter.
const MIN_SAMPLE_ROWS: usize = 64;

enum Condition {
    Predicate(Predicate),
    Runtime(Arc<RuntimeFilter>),
}

/// A predicate or a runtime filter, with its measured selectivity.
pub struct RowFilter {
    condition: Condition,
    /// The indices of the scan's columns that the filter reads.
    pub columns: Vec<usize>,
    /// The fraction of rows that passed when the filter last ran.
    pub selectivity: f64,
    batches_to_skip: u32,
    /// The cached results for the dictionary that the filter saw last.
    dictionary_results: Option<DictionaryResults>,
}

/// The filter's result for each entry of a dictionary, and for null.
struct DictionaryResults {
    dictionary: ArrayRef,
    /// One byte for each entry: 1 if the entry passes, and otherwise 0. Padded to a multiple of 64.
    entry_passes: Vec<u8>,
    null_passes: bool,
}

impl RowFilter {
    pub(crate) fn from_predicate(predicate: Predicate) -> Self {
        Self::new(predicate.columns().to_vec(), Condition::Predicate(predicate))
    }

    pub(crate) fn from_runtime_filter(column: usize, filter: Arc<RuntimeFilter>) -> Self {
        Self::new(vec![column], Condition::Runtime(filter))
    }

    fn new(columns: Vec<usize>, condition: Condition) -> Self {
        Self { condition, columns, selectivity: 0.0, batches_to_skip: 0, dictionary_results: None }
    }

    /// Whether to apply the filter to the next batch. Call this once for each batch.
    pub fn should_apply(&mut self) -> bool {
        self.batches_to_skip = self.batches_to_skip.saturating_sub(1);
        self.batches_to_skip == 0
    }

    /// Records that `passed` of a batch's `rows` rows passed the filter.
    pub fn record(&mut self, passed: usize, rows: usize) {
        self.selectivity = passed as f64 / rows as f64;
        if self.selectivity > MAX_SELECTIVITY && rows >= MIN_SAMPLE_ROWS {
            self.batches_to_skip = SKIPPED_BATCHES;
        }
    }

    /// Returns a bitmap of the rows that pass. `arrays` has an array for each of [`Self::columns`].
    pub fn evaluate(&self, arrays: &[ArrayRef], rows: usize) -> BooleanBuffer {
        match &self.condition {
            Condition::Predicate(predicate) => predicate.evaluate(arrays, rows),
            Condition::Runtime(filter) => filter.evaluate(&arrays[0]),
        }
    }

    /// Like [`Self::evaluate`], for a filter on one dictionary-encoded column. The filter runs only
    /// once on each dictionary entry.
    ///
    /// The dictionary must not be empty. The dictionary index of a null row may be any number.
    pub fn evaluate_dictionary(
        &mut self,
        dictionary: &ArrayRef,
        indices: &[u32],
        nulls: Option<&NullBuffer>,
    ) -> BooleanBuffer {
        let DictionaryResults { entry_passes, null_passes, .. } = self.results_for(dictionary);
        // A null row's index may be out of range, so indices are clamped. `nulls` decides such
        // rows.
        let last = entry_passes.len() - 1;
        let flags: Vec<u8> =
            indices.iter().map(|&index| entry_passes[last.min(index as usize)]).collect();
        match nulls {
            Some(nulls) if *null_passes => &pack_bits(&flags) | &!nulls.inner(),
            Some(nulls) => &pack_bits(&flags) & nulls.inner(),
            None => pack_bits(&flags),
        }
    }

    fn results_for(&mut self, dictionary: &ArrayRef) -> &DictionaryResults {
        let cached = self
            .dictionary_results
            .take()
            .filter(|cached| Arc::ptr_eq(&cached.dictionary, dictionary));
        let results = cached.unwrap_or_else(|| {
            let mut entry_passes = vec![0; dictionary.len().next_multiple_of(64)];
            unpack_bits(
                &self.evaluate(std::slice::from_ref(dictionary), dictionary.len()),
                &mut entry_passes,
            );
            let null_passes =
                self.evaluate(&[new_null_array(dictionary.data_type(), 1)], 1).value(0);
            DictionaryResults { dictionary: dictionary.clone(), entry_passes, null_passes }
        });
        self.dictionary_results.insert(results)
    }
}
