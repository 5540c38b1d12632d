//! Reservations against a task's memory budget.
//!
//! Whatever grows with the data is reserved before it is allocated.
#![forbid(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The memory that one task may use.
///
/// Spark may ask the task to spill from inside `acquire`, so callers hold no lock across it.
pub trait Budget: Send + Sync {
    /// Grants all of `bytes` or nothing.
    fn acquire(&self, bytes: usize) -> bool;
    fn release(&self, bytes: usize);
}

/// A budget of a fixed size, for running without a JVM.
#[derive(Debug)]
pub struct FixedBudget {
    limit: usize,
    used: AtomicUsize,
}

impl FixedBudget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }
}

impl Budget for FixedBudget {
    fn acquire(&self, bytes: usize) -> bool {
        let grow = |used: usize| used.checked_add(bytes).filter(|&total| total <= self.limit);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_ok()
    }

    fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }
}

/// The budget refused to grow a reservation.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{holder} holds {held} bytes and could not reserve {requested} more")]
pub struct OutOfMemory {
    pub holder: &'static str,
    pub held: usize,
    pub requested: usize,
}

/// One holder's share of a budget, given back on drop.
pub struct Reservation {
    holder: &'static str,
    budget: Arc<dyn Budget>,
    held: usize,
    peak: usize,
}

impl Reservation {
    /// Sizes are rounded up to this, because each change of size is a call into the JVM.
    const GRANULE: usize = 256 << 10;

    /// An empty reservation. `holder` names it in errors.
    pub fn new(holder: &'static str, budget: Arc<dyn Budget>) -> Self {
        Self { holder, budget, held: 0, peak: 0 }
    }

    /// Grows or shrinks to cover `bytes`. On refusal the reservation is unchanged.
    pub fn resize(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        let wanted = bytes.checked_next_multiple_of(Self::GRANULE).unwrap_or(usize::MAX);
        if wanted < self.held {
            self.budget.release(self.held - wanted);
        } else if wanted > self.held && !self.budget.acquire(wanted - self.held) {
            return Err(OutOfMemory {
                holder: self.holder,
                held: self.held,
                requested: wanted - self.held,
            });
        }
        self.held = wanted;
        self.peak = self.peak.max(wanted);
        Ok(())
    }

    /// The most that it has held.
    pub fn peak(&self) -> usize {
        self.peak
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.held > 0 {
            self.budget.release(self.held);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_refusal_changes_nothing_and_a_drop_frees_all() {
        let budget = Arc::new(FixedBudget::new(4 * MIB));
        let mut reservation = Reservation::new("the test", budget.clone());
        reservation.resize(3 * MIB).unwrap();
        let refusal = reservation.resize(5 * MIB).unwrap_err();
        assert_eq!(refusal, OutOfMemory { holder: "the test", held: 3 * MIB, requested: 2 * MIB });
        assert_eq!(budget.used(), 3 * MIB);
        reservation.resize(1).unwrap();
        assert_eq!((budget.used(), reservation.peak()), (Reservation::GRANULE, 3 * MIB));
        drop(reservation);
        assert_eq!(budget.used(), 0);
    }
}
