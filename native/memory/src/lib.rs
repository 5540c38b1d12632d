//! Reservations against a memory budget.
//!
//! Whatever grows with the data is reserved. A holder that is refused spills. What cannot be
//! spilled is overdrawn, because finishing ranks above the budget.
#![forbid(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// What a holder may keep although it is refused, so that it spills in pieces of a useful size.
pub const WORKING_BYTES: usize = 2 << 20;

/// Memory that reservations share.
///
/// Spark may ask the task to spill from inside `acquire`, so nothing that spills waits for a lock.
pub trait Budget: Send + Sync {
    /// Grants all of `bytes` or nothing.
    fn acquire(&self, bytes: usize) -> bool;
    fn release(&self, bytes: usize);

    /// The most that one reservation may overdraw.
    fn max_overdraft(&self) -> usize;

    fn working_bytes(&self) -> usize {
        WORKING_BYTES
    }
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

    fn max_overdraft(&self) -> usize {
        64 << 20
    }

    fn working_bytes(&self) -> usize {
        WORKING_BYTES.min(self.limit / 8)
    }
}

/// A holder cannot do without more than it may overdraw.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{holder} holds {held} bytes that it cannot spill, and could not reserve {requested} more")]
pub struct OutOfMemory {
    pub holder: &'static str,
    pub held: usize,
    pub requested: usize,
}

/// One holder's share of a budget, given back on drop.
pub struct Reservation {
    holder: &'static str,
    budget: Arc<dyn Budget>,
    granted: usize,
    size: usize,
}

impl Reservation {
    /// Grants are rounded up to this, because each change is a call into the JVM.
    const GRANULE: usize = 256 << 10;

    /// An empty reservation. `holder` names it in errors.
    pub fn new(holder: &'static str, budget: Arc<dyn Budget>) -> Self {
        Self { holder, budget, granted: 0, size: 0 }
    }

    /// What the holder last said that it needs, granted or not.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Says that the holder needs `bytes`, and whether they are all granted.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let wanted = bytes.checked_next_multiple_of(Self::GRANULE).unwrap_or(usize::MAX);
        self.size = bytes;
        if wanted < self.granted {
            self.budget.release(self.granted - wanted);
        } else if wanted > self.granted && !self.budget.acquire(wanted - self.granted) {
            return false;
        }
        self.granted = wanted;
        true
    }

    /// Gives back what exceeds `bytes`, and asks for nothing.
    pub fn shrink(&mut self, bytes: usize) {
        let size = self.size.min(bytes);
        self.resize(size.min(self.granted));
        self.size = size;
    }

    /// Lets the holder keep what it has been refused, unless that is too much.
    pub fn overdraw(&self) -> Result<(), OutOfMemory> {
        let refusal = self.refusal();
        if refusal.requested > self.budget.max_overdraft() { Err(refusal) } else { Ok(()) }
    }

    fn refusal(&self) -> OutOfMemory {
        let requested = self.size.saturating_sub(self.granted);
        OutOfMemory { holder: self.holder, held: self.granted, requested }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_refusal_takes_nothing_and_a_drop_frees_all() {
        let budget = Arc::new(FixedBudget::new(4 * MIB));
        let mut reservation = Reservation::new("the test", budget.clone());
        assert!(reservation.resize(3 * MIB) && !reservation.resize(5 * MIB));
        assert_eq!((budget.used(), reservation.overdraw()), (3 * MIB, Ok(())));
        assert!(!reservation.resize(99 * MIB));
        let refusal = OutOfMemory { holder: "the test", held: 3 * MIB, requested: 96 * MIB };
        assert_eq!(reservation.overdraw(), Err(refusal));
        reservation.shrink(1);
        assert_eq!((budget.used(), reservation.size()), (Reservation::GRANULE, 1));
        drop(reservation);
        assert_eq!(budget.used(), 0);
    }
}
