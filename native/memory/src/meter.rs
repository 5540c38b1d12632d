//! Counts what each thread allocates, so that work on a batch can be stopped when it takes too much.
//!
//! Nothing says in advance how large a function's result is. So the code that builds values of any
//! size calls [`check`] as it goes, which unwinds to the innermost [`Allowance::run`] or [`attempt`].
//! The caller then tries fewer rows. Only work that can be repeated may run under an allowance.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const NO_LIMIT: isize = isize::MAX;

struct Meter {
    /// Bytes allocated less bytes freed, on this thread and under the current allowance.
    used: Cell<isize>,
    peak: Cell<isize>,
    limit: Cell<isize>,
}

thread_local! {
    static METER: Meter =
        const { Meter { used: Cell::new(0), peak: Cell::new(0), limit: Cell::new(NO_LIMIT) } };
}

#[inline]
fn record(bytes: isize) {
    METER.with(|meter| {
        meter.used.set(meter.used.get().wrapping_add(bytes));
        meter.peak.set(meter.peak.get().max(meter.used.get()));
    });
}

/// A global allocator that feeds the meter. A program that installs none has only the checks that
/// name their size.
pub struct Metered<A>(pub A);

#[allow(unsafe_code)]
// SAFETY: every call goes unchanged to the wrapped allocator, and `record` neither allocates nor panics.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Metered<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(layout.size() as isize);
        // SAFETY: as the caller promises.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(layout.size() as isize);
        // SAFETY: as the caller promises.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record(size as isize - layout.size() as isize);
        // SAFETY: as the caller promises.
        unsafe { self.0.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(-(layout.size() as isize));
        // SAFETY: as the caller promises.
        unsafe { self.0.dealloc(block, layout) }
    }
}

/// Work was stopped because it needed at least this many bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exceeded(pub usize);

impl Exceeded {
    /// Stops the enclosing work too.
    pub fn propagate(self) -> ! {
        resume_unwind(Box::new(self))
    }
}

/// Stops the work under the current allowance if `more` bytes on top of what it holds are too many.
#[inline]
pub fn check(more: usize) {
    let (used, limit) = METER.with(|meter| (meter.used.get(), meter.limit.get()));
    let needed = used.saturating_add_unsigned(more);
    if needed > limit {
        Exceeded(needed as usize).propagate()
    }
}

/// Whether the work under the current allowance holds a good part of it.
#[inline]
pub fn is_tight() -> bool {
    METER.with(|meter| meter.used.get() > meter.limit.get() / 8)
}

/// Lets the work under the current allowance finish, whatever it takes.
pub fn lift_limit() {
    METER.with(|meter| meter.limit.set(NO_LIMIT));
}

/// Runs work that must not be stopped midway. What it allocates still counts.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let limit = METER.with(|meter| meter.limit.replace(NO_LIMIT));
    let result = work();
    METER.with(|meter| meter.limit.set(limit));
    result
}

/// Runs a part of some work, under that work's allowance.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, Exceeded> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.downcast::<Exceeded>() {
        Ok(exceeded) => *exceeded,
        Err(panic) => resume_unwind(panic),
    })
}

/// The bytes that some steps of work may hold together.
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

    /// The most that has been held at once.
    pub fn peak(&self) -> usize {
        self.peak as usize
    }

    /// Counts memory that was allocated between steps.
    pub fn charge(&mut self, bytes: usize) {
        self.used = self.used.saturating_add_unsigned(bytes);
        self.peak = self.peak.max(self.used);
    }

    /// Runs one step. What the thread allocates between steps is not counted.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> Result<T, Exceeded> {
        /// Puts the enclosing allowance back, after a panic too.
        struct Entered<'a>(&'a mut Allowance);

        impl Drop for Entered<'_> {
            fn drop(&mut self) {
                self.0.swap_with_meter();
            }
        }

        self.swap_with_meter();
        let _entered = Entered(self);
        attempt(work)
    }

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

    fn take(bytes: usize) -> Vec<u8> {
        let taken = std::hint::black_box(vec![1; bytes]);
        check(0);
        taken
    }

    #[test]
    fn steps_share_an_allowance_and_what_is_freed_is_given_back() {
        let mut allowance = Allowance::new(1000);
        let kept = allowance.run(|| take(600)).unwrap();
        let _between = take(5000);
        assert_eq!(allowance.run(|| take(500).len()), Err(Exceeded(1100)));
        assert_eq!(allowance.run(|| take(400).len()), Ok(400));
        allowance.run(|| drop(kept)).unwrap();
        assert_eq!(allowance.run(|| take(1000).len()), Ok(1000));
    }

    #[test]
    fn uninterrupted_work_finishes_and_counts() {
        let mut finished = false;
        let outcome = Allowance::new(10).run(|| {
            let kept = uninterrupted(|| take(600));
            finished = true;
            check(0);
            kept
        });
        assert_eq!((finished, outcome), (true, Err(Exceeded(600))));
    }
}
