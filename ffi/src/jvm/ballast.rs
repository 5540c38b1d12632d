//! Gives the pages of a Java array back to the system, so that native memory can take their place.

use jni::Env;
use jni::elements::ReleaseMode;
use jni::errors::Result;
use jni::objects::JLongArray;

/// Only whole huge pages are given back. Linux would fill the gaps in one that is partly resident.
const HUGE_PAGE_BYTES: usize = 2 << 20;
const SMALLEST_PAGE_BYTES: usize = 4 << 10;

/// The bytes that were resident and no longer are. The array must hold only zeros, and never be written.
pub(super) fn release_pages(env: &Env, ballast: &JLongArray) -> Result<usize> {
    let bytes = 8 * ballast.len(env)?;
    let raw = env.get_raw();
    // SAFETY: `raw` is this thread's environment, the array is a live reference, and between a get and
    // its release there are only system calls and the other get.
    unsafe {
        let (get, release) =
            ((**raw).v1_2.GetPrimitiveArrayCritical, (**raw).v1_2.ReleasePrimitiveArrayCritical);
        let [first, second] = [(); 2].map(|()| get(raw, ballast.as_raw(), std::ptr::null_mut()));
        // -Xcheck:jni hands out a new copy each time, and does not say so.
        let is_in_place = !first.is_null() && first == second;
        let released = if is_in_place { release_interior(first as usize, bytes) } else { 0 };
        for elements in [second, first].into_iter().filter(|elements| !elements.is_null()) {
            release(raw, ballast.as_raw(), elements, ReleaseMode::NoCopyBack as i32);
        }
        Ok(released)
    }
}

/// # Safety
/// The range is mapped, holds only zeros, and does not move during the call.
unsafe fn release_interior(address: usize, bytes: usize) -> usize {
    let start = address.next_multiple_of(HUGE_PAGE_BYTES);
    let length = (address + bytes).saturating_sub(start) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    let before = resident_bytes(start, length);
    // SAFETY: the pages will read as the zeros that they hold.
    unsafe { libc::madvise(start as *mut _, length, libc::MADV_DONTNEED) };
    before
        .zip(resident_bytes(start, length))
        .map_or(0, |(before, after)| before.saturating_sub(after))
}

fn resident_bytes(start: usize, length: usize) -> Option<usize> {
    let mut pages = vec![0u8; length / SMALLEST_PAGE_BYTES];
    // SAFETY: `pages` has a byte for each page of the range, and `sysconf` has no precondition.
    let (status, page_bytes) = unsafe {
        (
            libc::mincore(start as *mut _, length, pages.as_mut_ptr()),
            libc::sysconf(libc::_SC_PAGESIZE),
        )
    };
    (status == 0).then(|| pages.iter().filter(|&&page| page & 1 == 1).count() * page_bytes as usize)
}
