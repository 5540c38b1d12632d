//! The tables of broadcast joins, which one task builds and all of the process's tasks read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::JoinTable;
use crate::Result;

type Entry = Arc<Mutex<Option<Arc<JoinTable>>>>;

static TABLES: Mutex<BTreeMap<u64, Entry>> = Mutex::new(BTreeMap::new());

/// Other tasks wait while one builds, and the next of them tries if it fails.
pub fn shared_table(name: u64, build: impl FnOnce() -> Result<JoinTable>) -> Result<Arc<JoinTable>> {
    let entry = TABLES.lock().unwrap_or_else(PoisonError::into_inner).entry(name).or_default().clone();
    let mut table = entry.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(match &*table {
        Some(table) => table.clone(),
        None => table.insert(Arc::new(build()?)).clone(),
    })
}

/// Frees a table once the tasks that are reading it have ended.
pub fn release_shared_table(name: u64) {
    TABLES.lock().unwrap_or_else(PoisonError::into_inner).remove(&name);
}
