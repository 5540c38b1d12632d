//! Reservations against a memory budget.
//!
//! An operator reserves any memory that grows with its input, and spills when the budget refuses.
//! Memory that cannot be spilled is taken as an overdraft, because finishing the query matters more
//! than staying within the budget.

pub mod meter;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The memory that an operator may use even if the budget refuses it. Without this minimum, the
/// operator would spill in pieces too small to be useful.
pub const WORKING_BYTES: usize = 2 << 20;

/// A pool of memory that reservations draw from.
///
/// Spark may ask the task to spill from inside `acquire`, so code that spills must never wait for a
/// lock.
pub trait Budget: Send + Sync {
    /// Grants all of `bytes` and returns true, or grants nothing and returns false.
    fn acquire(&self, bytes: usize) -> bool;
    /// Returns memory that [`Self::acquire`] granted.
    fn release(&self, bytes: usize);

    /// Grants `bytes` beyond the budget, for data that cannot be spilled. Like [`Self::acquire`],
    /// it grants all or nothing.
    fn overdraw(&self, bytes: usize) -> bool;
    /// Returns memory that [`Self::overdraw`] granted.
    fn repay(&self, bytes: usize);

    /// This budget's value of [`WORKING_BYTES`], which a small budget may lower.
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

    /// The bytes currently granted, including overdrafts.
    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed) + self.overdrawn.load(Ordering::Relaxed)
    }
}

/// Adds `bytes` to `total` unless the sum would exceed `limit`. Returns whether it did.
fn try_add(total: &AtomicUsize, bytes: usize, limit: usize) -> bool {
    let grow = |total: usize| total.checked_add(bytes).filter(|&total| total <= limit);
    total.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_ok()
}

impl Budget for FixedBudget {
    fn acquire(&self, bytes: usize) -> bool {
        try_add(&self.used, bytes, self.limit)
    }

    fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn overdraw(&self, bytes: usize) -> bool {
        try_add(&self.overdrawn, bytes, Self::MAX_OVERDRAFT)
    }

    fn repay(&self, bytes: usize) {
        self.overdrawn.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn working_bytes(&self) -> usize {
        WORKING_BYTES.min(self.limit / 8)
    }
}

/// The budget refused both a reservation and an overdraft for memory that cannot be spilled.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{holder} holds {held} bytes that it cannot spill, and could not reserve {requested} more")]
pub struct OutOfMemory {
    /// The name of the reservation's owner.
    pub holder: &'static str,
    /// The bytes that the reservation already has, including its overdraft.
    pub held: usize,
    /// The additional bytes that were refused.
    pub requested: usize,
}

/// One operator's share of a budget. Dropping the reservation releases the memory.
pub struct Reservation {
    /// The name of the owner, for error messages.
    holder: &'static str,
    budget: Arc<dyn Budget>,
    /// Bytes obtained from [`Budget::acquire`].
    granted: usize,
    /// Bytes obtained from [`Budget::overdraw`].
    overdrawn: usize,
    size: usize,
}

impl Reservation {
    /// Requests are rounded up to a multiple of this size, because each one is a call into the JVM.
    const GRANULE: usize = 256 << 10;

    /// Creates an empty reservation. `holder` names its owner in error messages.
    pub fn new(holder: &'static str, budget: Arc<dyn Budget>) -> Self {
        Self { holder, budget, granted: 0, overdrawn: 0, size: 0 }
    }

    /// The size that the owner last asked for, whether or not the budget granted it.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Records that the owner needs `bytes` in total, and returns whether the budget granted all of
    /// it. On success, any overdraft is repaid.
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

    /// Releases the memory in excess of `bytes`. Never asks the budget for more.
    pub fn shrink(&mut self, bytes: usize) {
        self.size = self.size.min(bytes);
        if self.size <= self.granted {
            self.resize(self.size);
        } else {
            self.repay_down_to(self.size - self.granted);
        }
    }

    /// Takes the part of [`Self::size`] that the budget refused as an overdraft. Fails if the
    /// budget refuses the overdraft too.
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

    /// Reduces the overdraft to at most `bytes`.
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
