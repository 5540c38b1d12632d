//! Lets Spark, or an operator that needs memory, make another operator spill.
//!
//! An operator is locked while it is being pushed to or pulled from, and is idle while other
//! operators run. A spill request skips locked operators, so it never waits, whichever thread it
//! comes from.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bellows_vector::Batch;

use crate::pipeline::Transform;
use crate::{Error, HostError, Result};

/// An operator that can spill on request.
pub trait Spill: Transform {
    /// The memory that `spill` would free.
    fn spillable_bytes(&self) -> usize;

    /// Frees memory by writing to disk. Must not reserve any memory, because Spark may be calling
    /// this in the middle of granting memory to another consumer.
    fn spill(&mut self) -> Result<()>;
}

struct Registered<T: ?Sized> {
    /// The error of a failed spill. Rows may have been lost, so the error fails this operator at
    /// its next call, rather than whoever requested the spill.
    failure: Option<Error>,
    operator: T,
}

type Locked = Mutex<Registered<dyn Spill>>;

/// The operators of one execution that can spill.
#[derive(Default)]
pub struct SpillableOperators(Mutex<Vec<Weak<Locked>>>);

impl SpillableOperators {
    /// Registers an operator, and returns the transform that a pipeline must use in its place.
    pub(crate) fn add<T: Spill + 'static>(&self, operator: T) -> impl Transform + use<T> {
        let registered: Arc<Locked> = Arc::new(Mutex::new(Registered { failure: None, operator }));
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|operator| operator.strong_count() > 0);
        all.push(Arc::downgrade(&registered));
        LockingTransform(registered)
    }

    /// Spills the idle operator that would free the most memory, if that is more than `min_bytes`.
    /// Returns whether an operator was asked to spill.
    pub fn spill_largest(&self, min_bytes: usize) -> bool {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let alive: Vec<_> = all.iter().filter_map(Weak::upgrade).collect();
        drop(all);
        let idle = alive.iter().filter_map(|registered| registered.try_lock().ok());
        let candidates = idle.filter(|registered| {
            registered.failure.is_none() && registered.operator.spillable_bytes() > min_bytes
        });
        let Some(mut largest) =
            candidates.max_by_key(|registered| registered.operator.spillable_bytes())
        else {
            return false;
        };
        largest.failure = largest.operator.spill().err();
        true
    }
}

/// Locks a registered operator for the duration of each call from its pipeline.
struct LockingTransform(Arc<Locked>);

impl LockingTransform {
    /// Locks the operator, or returns the error of an earlier spill that failed.
    fn lock_checked(&self) -> Result<MutexGuard<'_, Registered<dyn Spill + 'static>>> {
        let mut registered = self.0.lock().map_err(|_| HostError("a spill panicked".into()))?;
        registered.failure.take().map_or(Ok(registered), Err)
    }

    fn inspect<T>(&self, read: impl FnOnce(&dyn Spill) -> T) -> T {
        read(&self.0.lock().unwrap_or_else(PoisonError::into_inner).operator)
    }
}

impl Transform for LockingTransform {
    fn push(&mut self, batch: Batch) -> Result<()> {
        self.lock_checked()?.operator.push(batch)
    }

    fn finish(&mut self) -> Result<()> {
        self.lock_checked()?.operator.finish()
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.lock_checked()?.operator.pull()
    }

    fn wanted_rows(&self) -> usize {
        self.inspect(|operator| operator.wanted_rows())
    }

    fn loops(&self) -> Vec<String> {
        self.inspect(|operator| operator.loops())
    }
}
