//! Counts the bytes that each thread allocates, so that work on a batch can be aborted when it uses
//! too much memory.
//!
//! The size of a function's result is not known in advance. Code that builds values of unbounded
//! size therefore calls [`check`] as it goes. Past the limit, `check` unwinds to the innermost
//! [`Allowance::run`] or [`attempt`], whose caller then retries with fewer rows. Only work that is
//! safe to repeat may run under an allowance.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const NO_LIMIT: isize = isize::MAX;

/// The counters of the allowance that a thread is currently running under.
struct Meter {
    /// Bytes allocated minus bytes freed. Negative if the work has freed memory that it did not
    /// allocate.
    used: Cell<isize>,
    peak: Cell<isize>,
    limit: Cell<isize>,
}

thread_local! {
    static METER: Meter =
        const { Meter { used: Cell::new(0), peak: Cell::new(0), limit: Cell::new(NO_LIMIT) } };
}

/// Counts an allocation or, if `bytes` is negative, a deallocation.
#[inline]
fn record(bytes: isize) {
    METER.with(|meter| {
        meter.used.set(meter.used.get().wrapping_add(bytes));
        meter.peak.set(meter.peak.get().max(meter.used.get()));
    });
}

/// A global allocator that counts every allocation in the thread's meter. In a program that does
/// not install it, [`check`] sees only the size that is passed to it.
pub struct Metered<A>(pub A);

#[allow(unsafe_code)]
// SAFETY: every call is forwarded unchanged to the wrapped allocator, and `record` neither
// allocates nor panics.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Metered<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(layout.size() as isize);
        // SAFETY: the caller upholds the contract of `GlobalAlloc`.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(layout.size() as isize);
        // SAFETY: the caller upholds the contract of `GlobalAlloc`.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record(size as isize - layout.size() as isize);
        // SAFETY: the caller upholds the contract of `GlobalAlloc`.
        unsafe { self.0.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(-(layout.size() as isize));
        // SAFETY: the caller upholds the contract of `GlobalAlloc`.
        unsafe { self.0.dealloc(block, layout) }
    }
}

/// Work was aborted because it exceeded its allowance. It needed at least this many bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AllowanceExceeded(pub usize);

impl AllowanceExceeded {
    /// Aborts the enclosing work too, by unwinding.
    pub fn propagate(self) -> ! {
        resume_unwind(Box::new(self))
    }
}

/// Aborts the current work if its memory use, plus `more` bytes, exceeds its allowance.
#[inline]
pub fn check(more: usize) {
    let (used, limit) = METER.with(|meter| (meter.used.get(), meter.limit.get()));
    let needed = used.saturating_add_unsigned(more);
    if needed > limit {
        AllowanceExceeded(needed as usize).propagate()
    }
}

/// Whether the current work uses more than an eighth of its allowance. The evaluator then frees
/// intermediate values that it would otherwise keep cached.
#[inline]
pub fn is_tight() -> bool {
    METER.with(|meter| meter.used.get() > meter.limit.get() / 8)
}

/// Removes the current allowance's limit, so that the work finishes however much it allocates.
pub fn lift_limit() {
    METER.with(|meter| meter.limit.set(NO_LIMIT));
}

/// Runs work that must not be aborted midway. Its allocations still count against the allowance.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let limit = METER.with(|meter| meter.limit.replace(NO_LIMIT));
    let result = work();
    METER.with(|meter| meter.limit.set(limit));
    result
}

/// Runs `work` under the current allowance, and returns an error if [`check`] aborts it. Other
/// panics keep unwinding.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, AllowanceExceeded> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        match payload.downcast::<AllowanceExceeded>() {
            Ok(exceeded) => *exceeded,
            Err(panic) => resume_unwind(panic),
        }
    })
}

/// A limit on the memory that a series of steps may use in total. Each step is one call to
/// [`Self::run`].
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    limit: isize,
    used: isize,
    peak: isize,
}

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        Self { limit: bytes.try_into().unwrap_or(NO_LIMIT), used: 0, peak: 0 }
    }

    pub fn limit(&self) -> usize {
        self.limit as usize
    }

    /// The most bytes that were in use at one time.
    pub fn peak(&self) -> usize {
        self.peak as usize
    }

    /// Counts memory that was allocated between steps.
    pub fn charge(&mut self, bytes: usize) {
        self.used = self.used.saturating_add_unsigned(bytes);
        self.peak = self.peak.max(self.used);
    }

    /// Runs one step under this allowance. Allocations between steps are not counted.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> Result<T, AllowanceExceeded> {
        /// Restores the enclosing allowance when dropped, even after a panic.
        struct RestoreOnDrop<'a>(&'a mut Allowance);

        impl Drop for RestoreOnDrop<'_> {
            fn drop(&mut self) {
                self.0.swap_with_meter();
            }
        }

        self.swap_with_meter();
        let _restore = RestoreOnDrop(self);
        attempt(work)
    }

    /// Exchanges this allowance's counters with the thread's current ones.
    fn swap_with_meter(&mut self) {
        *self = METER.with(|meter| Self {
            limit: meter.limit.replace(self.limit),
            used: meter.used.replace(self.used),
            peak: meter.peak.replace(self.peak),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[global_allocator]
    static ALLOCATOR: Metered<std::alloc::System> = Metered(std::alloc::System);

    fn allocate(bytes: usize) -> Vec<u8> {
        let buffer = std::hint::black_box(vec![1; bytes]);
        check(0);
        buffer
    }

    #[test]
    fn steps_share_an_allowance_and_what_is_freed_is_given_back() {
        let mut allowance = Allowance::new(1000);
        let retained = allowance.run(|| allocate(600)).unwrap();
        let _between = allocate(5000);
        assert_eq!(allowance.run(|| allocate(500).len()), Err(AllowanceExceeded(1100)));
        assert_eq!(allowance.run(|| allocate(400).len()), Ok(400));
        allowance.run(|| drop(retained)).unwrap();
        assert_eq!(allowance.run(|| allocate(1000).len()), Ok(1000));
    }

    #[test]
    fn uninterrupted_work_finishes_and_counts() {
        let mut finished = false;
        let outcome = Allowance::new(10).run(|| {
            let retained = uninterrupted(|| allocate(600));
            finished = true;
            check(0);
            retained
        });
        assert_eq!((finished, outcome), (true, Err(AllowanceExceeded(600))));
    }
}
