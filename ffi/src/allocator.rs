//! The library's allocator, and what happens when the system refuses it memory.

use std::any::Any;
use std::panic::resume_unwind;

use bellows_memory::OutOfMemory;
use bellows_memory::meter::Metered;
use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Metered<MiMalloc> = Metered(MiMalloc);

struct Refused(usize);

/// Makes a failed allocation unwind to the entry point. Rust would abort the process, which is the JVM.
pub fn unwind_on_failure() {
    std::alloc::set_alloc_error_hook(|layout| resume_unwind(Box::new(Refused(layout.size()))));
}

/// The error for an unwinding that a failed allocation started.
pub fn refusal(payload: &(dyn Any + Send)) -> Option<OutOfMemory> {
    let &Refused(requested) = payload.downcast_ref()?;
    Some(OutOfMemory { holder: "an allocation that the system refused", held: 0, requested })
}
