//! The tests' global allocator. It is metered like the native library's allocator, and also keeps
//! an independent count of bytes, by which tests check that the metering bounds memory.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use bellows_memory::meter::Metered;

#[global_allocator]
static ALLOCATOR: Metered<CountingAllocator> = Metered(CountingAllocator);

thread_local! {
    /// The bytes that this thread has allocated now, and the peak of that number.
    static CURRENT_AND_PEAK: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct CountingAllocator;

fn record(bytes: isize) {
    let (current, peak) = CURRENT_AND_PEAK.get();
    CURRENT_AND_PEAK.set((current + bytes, peak.max(current + bytes)));
}

// SAFETY: every call is forwarded unchanged to the system allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(layout.size() as isize);
        // SAFETY: the caller upholds the contract of this same method.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record(size as isize - layout.size() as isize);
        // SAFETY: the caller upholds the contract of this same method.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(-(layout.size() as isize));
        // SAFETY: the caller upholds the contract of this same method.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `work`, and returns its result and the peak memory that it allocated on this thread, in
/// MiB.
pub fn with_peak_mib<T>(work: impl FnOnce() -> T) -> (T, usize) {
    CURRENT_AND_PEAK.set((0, 0));
    let result = work();
    (result, CURRENT_AND_PEAK.get().1 as usize >> 20)
}
