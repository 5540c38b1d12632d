//! The build sides of broadcast and skewed joins, which one task makes and all of the process's tasks
//! read, from memory or from disk.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::BuildSide;
use crate::{Result, TaskControl};

/// The JVM releases a table only when its collector finds the broadcast dead, which under little
/// heap pressure can take long. Past this much, tables that no task is reading go sooner.
const MAX_IDLE_BYTES: usize = 256 << 20;
/// The task that builds may be waiting for memory that a task which waits for it holds.
const MAX_WAIT: Duration = Duration::from_secs(20);
const CANCELLATION_INTERVAL: Duration = Duration::from_millis(20);

/// A table is `None` while it is being built.
type Tables = BTreeMap<u64, Option<BuildSide>>;

static TABLES: Mutex<Tables> = Mutex::new(BTreeMap::new());
static SETTLED: Condvar = Condvar::new();

fn tables() -> MutexGuard<'static, Tables> {
    TABLES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub enum Sought {
    Found(BuildSide),
    /// The caller is to build it: with a claim for all, and without for itself.
    Missing(Option<Claim>),
}

/// Other tasks wait while this lives. If it is dropped unfulfilled, the next of them builds.
pub struct Claim(u64);

impl Claim {
    pub fn fulfil(self, table: &BuildSide) {
        tables().entry(self.0).and_modify(|entry| *entry = Some(table.clone()));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        tables().retain(|&name, table| name != self.0 || table.is_some());
        SETTLED.notify_all();
    }
}

pub fn seek(name: u64, task: &dyn TaskControl) -> Result<Sought> {
    let start = Instant::now();
    while start.elapsed() < MAX_WAIT {
        let mut tables = tables();
        match tables.get(&name) {
            Some(Some(table)) => return Ok(Sought::Found(table.clone())),
            Some(None) => drop(SETTLED.wait_timeout(tables, CANCELLATION_INTERVAL)),
            None => {
                tables.insert(name, None);
                drop(tables);
                evict(MAX_IDLE_BYTES);
                return Ok(Sought::Missing(Some(Claim(name))));
            }
        }
        task.check_cancelled()?;
    }
    Ok(Sought::Missing(None))
}

/// Names ascend with time, so the oldest go first. A task that wants one again builds it again.
fn evict(kept_bytes: usize) -> bool {
    let idle_bytes = |side: &Option<BuildSide>| match side {
        Some(BuildSide::Table(table)) if Arc::strong_count(table) == 1 => Some(table.bytes()),
        _ => None,
    };
    let mut tables = tables();
    let mut excess =
        tables.values().filter_map(idle_bytes).sum::<usize>().saturating_sub(kept_bytes);
    let evicted = tables.extract_if(.., |_, table| {
        let freed = idle_bytes(table).filter(|_| excess > 0);
        excess = excess.saturating_sub(freed.unwrap_or(0));
        freed.is_some()
    });
    // Freeing one calls the JVM, so the lock goes first.
    let evicted: Vec<_> = evicted.collect();
    drop(tables);
    !evicted.is_empty()
}

/// Frees the tables that no task is reading, and says whether there were any.
pub fn release_idle_tables() -> bool {
    evict(0)
}

/// Deletes the spilled sides, once the tasks that are reading them have ended.
pub fn release_spilled_tables() {
    let is_spilled = |_: &u64, side: &mut _| matches!(side, Some(BuildSide::Spilled(_)));
    let _closed_after_the_lock: Vec<_> = tables().extract_if(.., is_spilled).collect();
}

/// Frees a table once the tasks that are reading it have ended.
pub fn release_shared_table(name: u64) {
    let _freed_after_the_lock = tables().remove(&name);
}
