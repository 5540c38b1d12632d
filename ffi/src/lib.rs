//! The shared library. It exposes `bellows_exec` through a C ABI and through the plugin's JNI entry
//! points.
#![allow(unsafe_code)]
#![feature(alloc_error_hook)]

mod allocator;
mod c;
mod jvm;

/// Converts the payload of a caught panic or a failed allocation to an error.
fn error_of_panic(payload: &(dyn std::any::Any + Send)) -> bellows_exec::Error {
    if let Some(refusal) = allocator::as_out_of_memory(payload) {
        return refusal.into();
    }
    let text = bellows_exec::panic_message(payload);
    bellows_exec::HostError(format!("Bellows panicked: {}", text.unwrap_or("no message"))).into()
}
