//! The tables of broadcast joins, which one task builds and all of the process's tasks read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::JoinTable;
use crate::Result;

type Entry = Arc<Mutex<Option<Arc<JoinTable>>>>;

/// The JVM releases a table only when its collector finds the broadcast dead, which under little
/// heap pressure can take long. Past this much, tables that no task is reading go sooner.
const MAX_IDLE_BYTES: usize = 256 << 20;

static TABLES: Mutex<BTreeMap<u64, Entry>> = Mutex::new(BTreeMap::new());

/// Other tasks wait while one builds, and the next of them tries if it fails.
pub fn shared_table(
    name: u64,
    build: impl FnOnce() -> Result<JoinTable>,
) -> Result<Arc<JoinTable>> {
    let mut tables = TABLES.lock().unwrap_or_else(PoisonError::into_inner);
    if !tables.contains_key(&name) {
        evict(&mut tables);
    }
    let entry = tables.entry(name).or_default().clone();
    drop(tables);
    let mut table = entry.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(match &*table {
        Some(table) => table.clone(),
        None => table.insert(Arc::new(build()?)).clone(),
    })
}

/// Names ascend with time, so the oldest go first. A task that wants one again builds it again.
fn evict(tables: &mut BTreeMap<u64, Entry>) {
    let idle_bytes = |entry: &Entry| {
        let table = entry.try_lock().ok()?;
        table.as_ref().filter(|table| Arc::strong_count(table) == 1).map(|table| table.bytes())
    };
    let mut excess =
        tables.values().filter_map(idle_bytes).sum::<usize>().saturating_sub(MAX_IDLE_BYTES);
    tables.retain(|_, entry| {
        let freed = idle_bytes(entry).filter(|_| excess > 0);
        excess = excess.saturating_sub(freed.unwrap_or(0));
        freed.is_none()
    });
}

/// Frees a table once the tasks that are reading it have ended.
pub fn release_shared_table(name: u64) {
    TABLES.lock().unwrap_or_else(PoisonError::into_inner).remove(&name);
}
