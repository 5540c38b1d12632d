//! Makes the process's two allocators return freed memory to the system.
//!
//! Spark's off-heap pages come from malloc, and the native library's memory comes from mimalloc.
//! Both draw on one budget. If each kept the memory that it had freed, twice the budget could be
//! resident.

use std::ops::RangeInclusive;

use libmimalloc_sys::{mi_collect, mi_option_set_default, mi_option_t};

/// mimalloc's `mi_option_purge_delay`, for which the Rust bindings have no constant.
const PURGE_DELAY: mi_option_t = 15;

/// The bounds on how long mimalloc keeps freed memory. Reusing that memory saves the next task a
/// page fault for every page.
const PURGE_MILLISECONDS: RangeInclusive<i64> = 100..=2000;

/// Roughly how fast tasks touch new memory: 2.5 MiB a millisecond. The purge delay is the budget
/// divided by this rate, so that the freed memory that mimalloc keeps is a small part of the
/// budget.
const BYTES_PER_MILLISECOND: i64 = 5 << 19;

/// With a budget of at least this size, malloc is left alone: most of Spark's pages are then too
/// large for malloc to keep anyway.
const LARGE_BUDGET_BYTES: i64 = 4 << 30;

/// The size of Spark's smallest page. malloc is told to `mmap` blocks from this size up, so that
/// freeing one returns it to the system.
const MMAP_THRESHOLD_BYTES: libc::c_int = 1 << 20;

/// Whether the user has set one of glibc's malloc parameters. Any of them stops glibc from
/// adjusting its thresholds, which is all that `configure` needs.
fn has_user_tuned_malloc() -> bool {
    let tunables = std::env::var("GLIBC_TUNABLES").unwrap_or_default();
    ["mmap_threshold", "trim_threshold", "top_pad", "mmap_max"].iter().any(|name| {
        std::env::var_os(format!("MALLOC_{}_", name.to_uppercase())).is_some()
            || tunables.contains(&format!("glibc.malloc.{name}="))
    })
}

/// Tunes both allocators for a `budget` in bytes. Unless `keeps_freed_memory`, mimalloc returns
/// freed memory at once.
pub(super) fn configure(budget: i64, keeps_freed_memory: bool) {
    let delay = (budget / BYTES_PER_MILLISECOND)
        .clamp(*PURGE_MILLISECONDS.start(), *PURGE_MILLISECONDS.end());
    // SAFETY: the option is a single word, which mimalloc allows to be set at any time, and
    // `mallopt` takes malloc's lock.
    unsafe {
        mi_option_set_default(PURGE_DELAY, if keeps_freed_memory { delay } else { 0 });
        if budget < LARGE_BUDGET_BYTES && !has_user_tuned_malloc() {
            // By default glibc raises this threshold to the size of each mapped block that is
            // freed, and from then on keeps freed blocks of that size.
            libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD_BYTES);
        }
    }
}

/// Makes both allocators return their free memory to the system now.
pub(super) fn trim() {
    // SAFETY: both allocators allow this from any thread at any time.
    unsafe {
        mi_collect(true);
        libc::malloc_trim(0);
    }
}
