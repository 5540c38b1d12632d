//! Makes the process's two allocators return freed memory. Spark's off-heap pages come from malloc
//! and ours from mimalloc, so if each kept what it had freed, one budget would be resident twice.

use libmimalloc_sys::{mi_collect, mi_option_set_default, mi_option_t};

/// `mi_option_purge_delay`, which the bindings do not name.
const PURGE_DELAY: mi_option_t = 15;

/// Long enough for the next task to reuse what the last one freed.
const PURGE_MILLISECONDS: libc::c_long = 100;

/// The size of Spark's smallest page.
const MAPPED_BYTES: libc::c_int = 1 << 20;

pub(super) fn configure() {
    // SAFETY: nothing else in the library runs before it has loaded, and mallopt takes malloc's lock.
    unsafe {
        mi_option_set_default(PURGE_DELAY, PURGE_MILLISECONDS);
        // Left alone, glibc raises this to each size that is freed, and then keeps such blocks.
        libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MAPPED_BYTES);
    }
}

pub(super) fn trim() {
    // SAFETY: both allocators allow this from any thread at any time.
    unsafe {
        mi_collect(true);
        libc::malloc_trim(0);
    }
}
