//! Lets one operator, or Spark, make another operator spill.
//!
//! An operator is locked while it is pushed to or pulled from, and idle while the others run. One
//! that is locked is passed over, so a request never waits, whichever thread it comes from.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bellows_vector::Batch;

use crate::pipeline::Transform;
use crate::{Error, HostError, Result};

pub trait Spill: Transform {
    /// What `spill` would free.
    fn spillable_bytes(&self) -> usize;

    /// Must reserve nothing, as Spark may be in the middle of finding memory for someone else.
    fn spill(&mut self) -> Result<()>;
}

struct Held<T: ?Sized> {
    /// A spill that failed may have lost rows, so it fails the operator and not whoever asked.
    failure: Option<Error>,
    operator: T,
}

type Locked = Mutex<Held<dyn Spill>>;

/// The operators of one execution that can spill.
#[derive(Default)]
pub struct Holders(Mutex<Vec<Weak<Locked>>>);

impl Holders {
    pub(crate) fn add<T: Spill + 'static>(&self, operator: T) -> impl Transform + use<T> {
        let held: Arc<Locked> = Arc::new(Mutex::new(Held { failure: None, operator }));
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(&held));
        Holder(held)
    }

    /// Spills the idle operator that frees the most, if that is more than `least`. Says whether one did.
    pub fn spill_largest(&self, least: usize) -> bool {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let alive: Vec<_> = all.iter().filter_map(Weak::upgrade).collect();
        drop(all);
        let idle = alive.iter().filter_map(|held| held.try_lock().ok());
        let able =
            idle.filter(|held| held.failure.is_none() && held.operator.spillable_bytes() > least);
        let Some(mut largest) = able.max_by_key(|held| held.operator.spillable_bytes()) else {
            return false;
        };
        largest.failure = largest.operator.spill().err();
        true
    }
}

struct Holder(Arc<Locked>);

impl Holder {
    fn sound(&self) -> Result<MutexGuard<'_, Held<dyn Spill + 'static>>> {
        let mut held = self.0.lock().map_err(|_| HostError("a spill panicked".into()))?;
        held.failure.take().map_or(Ok(held), Err)
    }

    fn ask<T>(&self, question: impl FnOnce(&dyn Spill) -> T) -> T {
        question(&self.0.lock().unwrap_or_else(PoisonError::into_inner).operator)
    }
}

impl Transform for Holder {
    fn push(&mut self, batch: Batch) -> Result<()> {
        self.sound()?.operator.push(batch)
    }

    fn finish(&mut self) -> Result<()> {
        self.sound()?.operator.finish()
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.sound()?.operator.pull()
    }

    fn wanted_rows(&self) -> usize {
        self.ask(|operator| operator.wanted_rows())
    }

    fn loops(&self) -> Vec<String> {
        self.ask(|operator| operator.loops())
    }
}
