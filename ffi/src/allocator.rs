//! The native library's global allocator, and the handling of allocations that the system refuses.

use std::any::Any;
use std::panic::resume_unwind;

use bellows_memory::OutOfMemory;
use bellows_memory::meter::Metered;
use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Metered<MiMalloc> = Metered(MiMalloc);

/// The payload with which a failed allocation unwinds. Holds the requested size in bytes.
struct AllocationFailure(usize);

/// Makes a failed allocation unwind to the entry point. By default Rust would abort the process,
/// and so kill the JVM.
pub fn unwind_on_failure() {
    std::alloc::set_alloc_error_hook(|layout| {
        resume_unwind(Box::new(AllocationFailure(layout.size())))
    });
}

/// Returns the out-of-memory error if `payload` comes from a failed allocation.
pub fn as_out_of_memory(payload: &(dyn Any + Send)) -> Option<OutOfMemory> {
    let &AllocationFailure(requested) = payload.downcast_ref()?;
    Some(OutOfMemory { holder: "an allocation that the system refused", held: 0, requested })
}
