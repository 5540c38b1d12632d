//! Finds the rows that Iceberg's equality delete files delete from a split.
//!
//! The deleted keys go into a hash table, and the split's key columns are read once ahead of the
//! scan and looked up in it. The scan then treats the matches like any other deleted positions.

use bellows_hash::{KeyLayout, KeyTable};
use bellows_memory::Reservation;
use bellows_plan::{EqualityDeletes, FileSplit};
use bellows_scan::{DeletedRows, Result, Scan, ScanError, SplitReader};
use bellows_vector::values;

use crate::context::Context;

/// Opens a file, given the index by which the host knows it.
pub type OpenFile<'a> = &'a dyn Fn(&Scan, &FileSplit, usize) -> Result<Box<dyn SplitReader>>;

/// Adds to `deleted` the rows of `split`, at `split_index`, whose keys are in the delete files.
pub fn add_matches(
    deletes: &EqualityDeletes,
    (split, split_index): (&FileSplit, usize),
    open: OpenFile,
    context: &Context,
    deleted: &mut DeletedRows,
) -> Result<()> {
    let mut scan = Scan::unfiltered(deletes.keys.clone());
    let key_count = scan.layouts.len() - 1;
    let mut keys = KeyTable::new(KeyLayout::new(&scan.layouts[..key_count], true), Vec::new());
    let mut reservation = context.reservation("the keys of equality deletes");
    for file in &deletes.files {
        let mut reader = open(&scan, file, file.host_index)?;
        while let Some(batch) = reader.next_batch(&mut scan)? {
            let bytes = keys.peak_bytes_after_adding(batch.rows) + reader.memory_bytes();
            reserve(context, &mut reservation, bytes)?;
            keys.insert(&batch.columns[..key_count], batch.rows);
        }
    }

    let key_split = FileSplit {
        overrides: deletes.overrides.clone(),
        partition_values: Vec::new(),
        ..split.clone()
    };
    let mut reader = open(&scan, &key_split, split_index)?;
    while let Some(batch) = reader.next_batch(&mut scan)? {
        reserve(context, &mut reservation, keys.used_bytes() + reader.memory_bytes())?;
        let found = keys.find(&batch.columns[..key_count], batch.rows);
        let rows = values::<i64>(&batch.columns[key_count]).iter().zip(found);
        let matches: Vec<i64> = rows.filter(|(_, key)| *key >= 0).map(|(&row, _)| row).collect();
        deleted.delete_all(&matches);
    }
    Ok(())
}

/// The keys cannot spill. If they do not fit, Iceberg's reader takes the split.
fn reserve(context: &Context, reservation: &mut Reservation, bytes: usize) -> Result<()> {
    if bytes <= reservation.size() || context.reserve(reservation, bytes) {
        Ok(())
    } else {
        Err(ScanError::Unsupported("its equality deletes do not fit in memory".into()))
    }
}
