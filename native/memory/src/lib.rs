//! Reservations against a memory budget.
//!
//! Whatever grows with the data is reserved. A holder that is refused spills. What cannot be
//! spilled is overdrawn, because finishing ranks above the budget.

pub mod meter;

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

    /// Grants `bytes` beyond the budget, or nothing, for what cannot be spilled.
    fn overdraw(&self, bytes: usize) -> bool;
    fn repay(&self, bytes: usize);

    fn working_bytes(&self) -> usize {
        WORKING_BYTES
    }
}

/// A budget of a fixed size, for running without a JVM.
#[derive(Debug)]
pub struct FixedBudget {
    limit: usize,
    used: AtomicUsize,
    overdrawn: AtomicUsize,
}

impl FixedBudget {
    const MAX_OVERDRAFT: usize = 64 << 20;

    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0), overdrawn: AtomicUsize::new(0) }
    }

    /// Overdrafts included.
    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed) + self.overdrawn.load(Ordering::Relaxed)
    }
}

fn add_within(total: &AtomicUsize, bytes: usize, limit: usize) -> bool {
    let grow = |total: usize| total.checked_add(bytes).filter(|&total| total <= limit);
    total.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_ok()
}

impl Budget for FixedBudget {
    fn acquire(&self, bytes: usize) -> bool {
        add_within(&self.used, bytes, self.limit)
    }

    fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn overdraw(&self, bytes: usize) -> bool {
        add_within(&self.overdrawn, bytes, Self::MAX_OVERDRAFT)
    }

    fn repay(&self, bytes: usize) {
        self.overdrawn.fetch_sub(bytes, Ordering::Relaxed);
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
    overdrawn: usize,
    size: usize,
}

impl Reservation {
    /// Grants are rounded up to this, because each change is a call into the JVM.
    const GRANULE: usize = 256 << 10;

    /// An empty reservation. `holder` names it in errors.
    pub fn new(holder: &'static str, budget: Arc<dyn Budget>) -> Self {
        Self { holder, budget, granted: 0, overdrawn: 0, size: 0 }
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
        self.repay_down_to(0);
        true
    }

    /// Gives back what exceeds `bytes`, and asks for nothing.
    pub fn shrink(&mut self, bytes: usize) {
        self.size = self.size.min(bytes);
        if self.size <= self.granted {
            self.resize(self.size);
        } else {
            self.repay_down_to(self.size - self.granted);
        }
    }

    /// Lets the holder keep what it has been refused, unless that is too much.
    pub fn overdraw(&mut self) -> Result<(), OutOfMemory> {
        let (held, holder) = (self.granted + self.overdrawn, self.holder);
        let requested = self.size.saturating_sub(held);
        let rounded = requested.checked_next_multiple_of(Self::GRANULE).unwrap_or(usize::MAX);
        if requested > 0 && !self.budget.overdraw(rounded) {
            return Err(OutOfMemory { holder, held, requested });
        }
        self.overdrawn += rounded;
        Ok(())
    }

    fn repay_down_to(&mut self, bytes: usize) {
        if self.overdrawn > bytes {
            self.budget.repay(std::mem::replace(&mut self.overdrawn, bytes) - bytes);
        }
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
        assert_eq!(budget.used(), 5 * MIB);
        assert!(!reservation.resize(99 * MIB));
        let refusal = OutOfMemory { holder: "the test", held: 5 * MIB, requested: 94 * MIB };
        assert_eq!(reservation.overdraw(), Err(refusal));
        reservation.shrink(1);
        assert_eq!((budget.used(), reservation.size()), (Reservation::GRANULE, 1));
        drop(reservation);
        assert_eq!(budget.used(), 0);
    }
}
