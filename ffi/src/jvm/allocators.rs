//! Makes the process's two allocators return freed memory. Spark's off-heap pages come from malloc
//! and ours from mimalloc, so if each kept what it had freed, one budget would be resident twice.

use std::ops::RangeInclusive;

use libmimalloc_sys::{mi_collect, mi_option_set_default, mi_option_t};

/// `mi_option_purge_delay`, which the bindings do not name.
const PURGE_DELAY: mi_option_t = 15;

/// How long freed memory is kept for the next task, which saves it a page fault for every page.
const PURGE_MILLISECONDS: RangeInclusive<i64> = 100..=2000;

/// About how fast tasks touch new memory, so that what is kept stays a small part of the budget.
const BYTES_A_MILLISECOND: i64 = 5 << 19;

/// In a pool of this size, Spark's pages are mostly too large for malloc to keep anyway.
const AMPLE_BYTES: i64 = 4 << 30;

/// The size of Spark's smallest page.
const MAPPED_BYTES: libc::c_int = 1 << 20;

/// Any of these makes glibc keep its thresholds fixed, which is all that `configure` is after.
fn has_user_tuned_malloc() -> bool {
    let tunables = std::env::var("GLIBC_TUNABLES").unwrap_or_default();
    ["mmap_threshold", "trim_threshold", "top_pad", "mmap_max"].iter().any(|name| {
        std::env::var_os(format!("MALLOC_{}_", name.to_uppercase())).is_some()
            || tunables.contains(&format!("glibc.malloc.{name}="))
    })
}

pub(super) fn configure(budget: i64, keeps_freed_memory: bool) {
    let delay = (budget / BYTES_A_MILLISECOND)
        .clamp(*PURGE_MILLISECONDS.start(), *PURGE_MILLISECONDS.end());
    // SAFETY: the option is one word, which mimalloc lets be set at any time. mallopt takes malloc's lock.
    unsafe {
        mi_option_set_default(PURGE_DELAY, if keeps_freed_memory { delay } else { 0 });
        if budget < AMPLE_BYTES && !has_user_tuned_malloc() {
            // Left alone, glibc raises this to each size that is freed, and then keeps such blocks.
            libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED_BYTES);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MAPPED_BYTES);
        }
    }
}

pub(super) fn trim() {
    // SAFETY: both allocators allow this from any thread at any time.
    unsafe {
        mi_collect(true);
        libc::malloc_trim(0);
    }
}
