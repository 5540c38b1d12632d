//! The shared library: a C ABI and the plugin's JNI entry points, both over `bellows_exec`.
#![allow(unsafe_code)]
#![feature(alloc_error_hook)]

mod allocator;
mod c;
mod jvm;

/// The error for a caught panic.
fn error_of_panic(payload: &(dyn std::any::Any + Send)) -> bellows_exec::Error {
    if let Some(refusal) = allocator::refusal(payload) {
        return refusal.into();
    }
    let text = bellows_exec::panic_message(payload);
    bellows_exec::HostError(format!("Bellows panicked: {}", text.unwrap_or("no message"))).into()
}
