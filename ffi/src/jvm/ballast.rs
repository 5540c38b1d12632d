//! Returns the pages of the ballast, a Java array that is never used, to the system, so that native
//! memory can take their place.

use jni::Env;
use jni::elements::ReleaseMode;
use jni::errors::Result;
use jni::objects::JLongArray;

/// Only whole huge pages are released, because Linux would make a partly resident huge page fully
/// resident again.
const HUGE_PAGE_BYTES: usize = 2 << 20;
const SMALLEST_PAGE_BYTES: usize = 4 << 10;

/// Releases the array's pages, and returns how many bytes stopped being resident. The array must
/// hold only zeros, and must never be written.
pub(super) fn release_pages(env: &Env, ballast: &JLongArray) -> Result<usize> {
    let bytes = 8 * ballast.len(env)?;
    let raw = env.get_raw();
    // SAFETY: `raw` is this thread's JNI environment, and the array is a live reference. Between a
    // critical get and its release there are only system calls and the other get.
    unsafe {
        let (get, release) =
            ((**raw).v1_2.GetPrimitiveArrayCritical, (**raw).v1_2.ReleasePrimitiveArrayCritical);
        let [first, second] = [(); 2].map(|()| get(raw, ballast.as_raw(), std::ptr::null_mut()));
        // Under -Xcheck:jni each get returns a new copy without saying so. Two equal addresses show
        // that this is the array itself.
        let is_in_place = !first.is_null() && first == second;
        let released = if is_in_place { release_interior(first as usize, bytes) } else { 0 };
        for elements in [second, first].into_iter().filter(|elements| !elements.is_null()) {
            release(raw, ballast.as_raw(), elements, ReleaseMode::NoCopyBack as i32);
        }
        Ok(released)
    }
}

/// Releases the huge pages that lie entirely inside the range, and returns how many bytes stopped
/// being resident.
///
/// # Safety
/// The range must be mapped, must hold only zeros, and must not move during the call.
unsafe fn release_interior(address: usize, bytes: usize) -> usize {
    let start = address.next_multiple_of(HUGE_PAGE_BYTES);
    let length = (address + bytes).saturating_sub(start) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    let before = resident_bytes(start, length);
    // SAFETY: released pages read as zeros, which is what these pages already hold.
    unsafe { libc::madvise(start as *mut _, length, libc::MADV_DONTNEED) };
    before
        .zip(resident_bytes(start, length))
        .map_or(0, |(before, after)| before.saturating_sub(after))
}

/// Returns how much of the range is in physical memory, or `None` if `mincore` fails.
fn resident_bytes(start: usize, length: usize) -> Option<usize> {
    let mut pages = vec![0u8; length / SMALLEST_PAGE_BYTES];
    // SAFETY: `pages` has a byte for each page of the range, and `sysconf` has no precondition.
    let (status, page_bytes) = unsafe {
        (
            libc::mincore(start as *mut _, length, pages.as_mut_ptr()),
            libc::sysconf(libc::_SC_PAGESIZE),
        )
    };
    // `mincore` sets the lowest bit of a page's byte if the page is resident.
    (status == 0).then(|| pages.iter().filter(|&&page| page & 1 == 1).count() * page_bytes as usize)
}
