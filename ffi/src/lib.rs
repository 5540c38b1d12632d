//! The shared library: a C ABI and the plugin's JNI entry points, both over `bellows_exec`.
#![allow(unsafe_code)]

mod c;
mod jvm;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The message of a caught panic.
fn describe_panic(payload: &(dyn std::any::Any + Send)) -> String {
    let text = payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(payload.downcast_ref::<&str>().copied());
    format!("Bellows panicked: {}", text.unwrap_or("no message"))
}
