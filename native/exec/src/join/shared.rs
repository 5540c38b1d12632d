//! The process-wide cache of build sides for broadcast and skewed joins. One task builds each, and
//! all the executor's tasks read it, from memory or from disk.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::BuildSide;
use crate::{Result, TaskControl};

/// The most memory to keep in tables that no task is reading. Normally the JVM releases a table
/// when the garbage collector finds its broadcast dead, but that can take long if there is little
/// heap pressure.
const MAX_IDLE_BYTES: usize = 256 << 20;
/// How long a task waits for another to build a table, before it builds its own. The limit avoids a
/// deadlock: the building task may be waiting for memory that a waiting task holds.
const MAX_WAIT: Duration = Duration::from_secs(20);
/// How often a waiting task checks whether it has been cancelled.
const CANCELLATION_INTERVAL: Duration = Duration::from_millis(20);

/// The build sides by id. An entry is `None` while a task is building it.
type Tables = BTreeMap<u64, Option<BuildSide>>;

static TABLES: Mutex<Tables> = Mutex::new(BTreeMap::new());
/// Notified whenever a [`BuildClaim`] is fulfilled or abandoned.
static CLAIM_ENDED: Condvar = Condvar::new();

fn tables() -> MutexGuard<'static, Tables> {
    TABLES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub enum SharedLookup {
    Found(BuildSide),
    /// The caller must build the table. With a claim it builds for all tasks, and without one only
    /// for itself.
    Missing(Option<BuildClaim>),
}

/// The right to build the shared table with this id. Other tasks wait while the claim exists. If it
/// is dropped unfulfilled, the next of them builds the table.
pub struct BuildClaim(u64);

impl BuildClaim {
    pub fn fulfil(self, table: &BuildSide) {
        tables().entry(self.0).and_modify(|entry| *entry = Some(table.clone()));
    }
}

impl Drop for BuildClaim {
    fn drop(&mut self) {
        tables().retain(|&id, table| id != self.0 || table.is_some());
        CLAIM_ENDED.notify_all();
    }
}

/// Looks up a shared build side, and waits if another task is building it.
pub fn find_or_claim(id: u64, task: &dyn TaskControl) -> Result<SharedLookup> {
    let start = Instant::now();
    while start.elapsed() < MAX_WAIT {
        let mut tables = tables();
        match tables.get(&id) {
            Some(Some(table)) => return Ok(SharedLookup::Found(table.clone())),
            Some(None) => drop(CLAIM_ENDED.wait_timeout(tables, CANCELLATION_INTERVAL)),
            None => {
                tables.insert(id, None);
                drop(tables);
                evict(MAX_IDLE_BYTES);
                return Ok(SharedLookup::Missing(Some(BuildClaim(id))));
            }
        }
        task.check_cancelled()?;
    }
    Ok(SharedLookup::Missing(None))
}

/// Frees idle tables until they total at most `max_idle_bytes`, and returns whether it freed any.
/// Ids increase over time, so the oldest go first. A task that needs an evicted table builds it
/// again.
fn evict(max_idle_bytes: usize) -> bool {
    let idle_bytes = |side: &Option<BuildSide>| match side {
        Some(BuildSide::Table(table)) if Arc::strong_count(table) == 1 => Some(table.bytes()),
        _ => None,
    };
    let mut tables = tables();
    let mut excess =
        tables.values().filter_map(idle_bytes).sum::<usize>().saturating_sub(max_idle_bytes);
    let evicted = tables.extract_if(.., |_, table| {
        let freed = idle_bytes(table).filter(|_| excess > 0);
        excess = excess.saturating_sub(freed.unwrap_or(0));
        freed.is_some()
    });
    // Freeing a table calls the JVM, so release the lock before the tables are dropped.
    let evicted: Vec<_> = evicted.collect();
    drop(tables);
    !evicted.is_empty()
}

/// Frees the tables that no task is reading, and returns whether there were any.
pub fn release_idle_tables() -> bool {
    evict(0)
}

/// Removes all spilled build sides from the cache. Their files are deleted once the tasks that are
/// reading them have ended.
pub fn release_spilled_tables() {
    let is_spilled = |_: &u64, side: &mut _| matches!(side, Some(BuildSide::Spilled(_)));
    let _closed_after_the_lock: Vec<_> = tables().extract_if(.., is_spilled).collect();
}

/// Removes a table from the cache. Its memory is freed once the tasks that are reading it have
/// ended.
pub fn release_shared_table(id: u64) {
    let _freed_after_the_lock = tables().remove(&id);
}
