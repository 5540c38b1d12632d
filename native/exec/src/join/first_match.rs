//! Chooses the pairs on which a semi, anti or existence join evaluates its condition.
//!
//! Spark stops at a left row's first match, so a key with thousands of rows usually costs it one
//! evaluation. To avoid testing every pair, the join tracks which left rows still need a match:
//!
//! - [`UnresolvedProbeRows`] does so when the left side is the probe side.
//! - [`UnmatchedBuildRows`] does so when the left side is the build side.

use bellows_vector::BATCH_ROWS;
use hashbrown::HashMap;

use super::JoinTable;
use super::row_pairs::RowPairs;

/// The probe rows of one batch that have no match yet, and still have candidates to test.
///
/// Each step tests as many new candidates for a row as all earlier steps together, so at most half
/// of the tests are wasted.
pub struct UnresolvedProbeRows {
    /// For each probe row, in ascending order: the row, its key's entry in the table, and the
    /// number of its candidates that have been tested.
    rows: Vec<(u32, u32, usize)>,
    /// Whether a key's build rows are tested from last to first.
    is_newest_first: bool,
}

impl UnresolvedProbeRows {
    /// `rows` has each probe row with its key's entry, in ascending order.
    pub fn new(rows: impl Iterator<Item = (u32, u32)>, is_newest_first: bool) -> Self {
        Self { rows: rows.map(|(row, entry)| (row, entry, 0)).collect(), is_newest_first }
    }

    /// The first unresolved row. The outcome of every earlier row is known.
    pub fn first(&self) -> Option<u32> {
        self.rows.first().map(|&(row, ..)| row)
    }

    /// Returns the pairs to test in the next step, up to a batch of them.
    pub fn candidates(&self, table: &JoinTable) -> RowPairs {
        let mut pairs = RowPairs::default();
        for (row, entry, tested) in &self.rows {
            let (matching_rows, room) = (table.matches(entry), BATCH_ROWS - pairs.build.len());
            let count = (*tested).max(1).min(matching_rows.len() - tested).min(room);
            match self.is_newest_first {
                true => pairs
                    .build
                    .extend(matching_rows[..matching_rows.len() - tested].iter().rev().take(count)),
                false => pairs.build.extend_from_slice(&matching_rows[*tested..][..count]),
            }
            pairs.probe.resize(pairs.build.len(), *row);
            if count == room {
                break;
            }
        }
        pairs
    }

    /// Records a step. `tested` has the probe row of each pair that was tested. A row stays if
    /// `needs_match` is true for it and it has candidates left.
    pub fn record(
        &mut self,
        table: &JoinTable,
        mut tested: &[u32],
        needs_match: impl Fn(u32) -> bool,
    ) {
        self.rows.retain_mut(|(row, entry, count)| {
            let newly_tested = tested.iter().take_while(|&tested| tested == row).count();
            (*count, tested) = (*count + newly_tested, &tested[newly_tested..]);
            needs_match(*row) && *count < table.matches(entry).len()
        });
    }
}

/// For each entry of the table, the build rows that have no match yet. Only entries with many rows
/// are tracked.
#[derive(Default)]
pub struct UnmatchedBuildRows(HashMap<u32, Vec<u32>>);

impl UnmatchedBuildRows {
    /// For an entry with up to this many rows, testing matched rows again costs less than tracking
    /// them.
    const SHORT_LIST: usize = 16;

    /// Returns the entry's build rows that may still be unmatched.
    ///
    /// If `refresh` is given, it says which build rows have matched, and those are removed first.
    /// Otherwise the list is unchanged, so that the caller can resume partway through it.
    pub fn candidates<'a>(
        &'a mut self,
        table: &'a JoinTable,
        entry: &'a u32,
        refresh: Option<&[bool]>,
    ) -> &'a [u32] {
        let matching_rows = table.matches(entry);
        if matching_rows.len() <= Self::SHORT_LIST {
            return matching_rows;
        }
        let unmatched = self.0.entry(*entry).or_insert_with(|| matching_rows.into());
        if let Some(is_matched) = refresh {
            unmatched.retain(|&row| !is_matched[row as usize]);
        }
        unmatched
    }
}
