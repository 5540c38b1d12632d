//! Chooses the pairs that a semi, anti or existence join must test its condition on.
//!
//! Spark stops at a left row's first match, so a key with thousands of rows usually costs it one test.

use bellows_vector::BATCH_ROWS;
use hashbrown::HashMap;

use super::JoinTable;
use super::pairs::RowPairs;

/// The probe rows of one batch that are still looking for a match, when the left side is probed.
///
/// Each round gives a row as many more candidates as it has had, so that at most half are wasted.
pub struct OpenProbeRows {
    /// In ascending order: a row, its key's entry, and how many of its matches have been tested.
    rows: Vec<(u32, u32, usize)>,
    is_newest_first: bool,
}

impl OpenProbeRows {
    pub fn new(rows: impl Iterator<Item = (u32, u32)>, is_newest_first: bool) -> Self {
        Self { rows: rows.map(|(row, entry)| (row, entry, 0)).collect(), is_newest_first }
    }

    /// All rows before this one are settled.
    pub fn first(&self) -> Option<u32> {
        self.rows.first().map(|&(row, ..)| row)
    }

    pub fn candidates(&self, table: &JoinTable) -> RowPairs {
        let mut pairs = RowPairs::default();
        for (row, entry, tested) in &self.rows {
            let (all, room) = (table.matches(entry), BATCH_ROWS - pairs.build.len());
            let count = (*tested).max(1).min(all.len() - tested).min(room);
            match self.is_newest_first {
                true => pairs.build.extend(all[..all.len() - tested].iter().rev().take(count)),
                false => pairs.build.extend_from_slice(&all[*tested..][..count]),
            }
            pairs.probe.resize(pairs.build.len(), *row);
            if count == room {
                break;
            }
        }
        pairs
    }

    /// Takes the probe row of each candidate that has been tested, and keeps the rows for which `is_open`.
    pub fn record(&mut self, table: &JoinTable, mut tested: &[u32], is_open: impl Fn(u32) -> bool) {
        self.rows.retain_mut(|(row, entry, count)| {
            let own = tested.iter().take_while(|&tested| tested == row).count();
            (*count, tested) = (*count + own, &tested[own..]);
            is_open(*row) && *count < table.matches(entry).len()
        });
    }
}

/// The build rows that have no match yet, when the left side is built. Only long lists are kept here.
#[derive(Default)]
pub struct OpenBuildRows(HashMap<u32, Vec<u32>>);

impl OpenBuildRows {
    /// Testing this many settled rows again costs less than keeping track of them.
    const SHORT_LIST: usize = 16;

    /// The entry's rows that may still be open. They stay the same until `refresh` is given again.
    pub fn of<'a>(
        &'a mut self,
        table: &'a JoinTable,
        entry: &'a u32,
        refresh: Option<&[bool]>,
    ) -> &'a [u32] {
        let all = table.matches(entry);
        if all.len() <= Self::SHORT_LIST {
            return all;
        }
        let open = self.0.entry(*entry).or_insert_with(|| all.into());
        if let Some(is_matched) = refresh {
            open.retain(|&row| !is_matched[row as usize]);
        }
        open
    }
}
