//! The C ABI, from which cbindgen writes `include/bellows.h`.

mod schema;
mod streams;

use std::ffi::{CString, c_char, c_int};
use std::panic::catch_unwind;
use std::sync::Arc;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use bellows_exec::{Execution, Host, PhysicalPlan};
use bellows_memory::FixedBudget;
use bellows_plan::{Plan, Task};

/// Starts a run of a serialised `Plan` and `Task`, which `plan.proto` defines.
///
/// Takes over the `input_count` streams at `inputs`, which the plan's `Input` operators read, and
/// puts the result in `output`. The work is done as that is read, in `memory_limit` bytes of
/// reserved memory, past which it spills to `TMPDIR`.
///
/// Returns 0, or else 1 with a message in `*error` that `bellows_free_error` frees.
///
/// # Safety
/// Each pointer must be valid for its length, or null if that is zero. `output` and `error` must
/// be valid for writing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bellows_execute(
    plan: *const u8,
    plan_length: usize,
    task: *const u8,
    task_length: usize,
    inputs: *mut FFI_ArrowArrayStream,
    input_count: usize,
    memory_limit: usize,
    output: *mut FFI_ArrowArrayStream,
    error: *mut *mut c_char,
) -> c_int {
    let bytes = |start, length| match length {
        0 => &[][..],
        // SAFETY: as the caller promises.
        _ => unsafe { std::slice::from_raw_parts(start, length) },
    };
    let (plan, task) = (bytes(plan, plan_length), bytes(task, task_length));
    // SAFETY: as the caller promises.
    let inputs: Vec<_> = (0..input_count)
        .map(|index| unsafe { FFI_ArrowArrayStream::from_raw(inputs.add(index)) })
        .collect();
    let started =
        catch_unwind(|| start(plan, task, inputs, memory_limit).map_err(|error| error.to_string()));
    match started.unwrap_or_else(|panic| Err(crate::error_of_panic(&*panic).to_string())) {
        Ok(stream) => {
            // SAFETY: as the caller promises.
            unsafe { output.write(stream) };
            0
        }
        Err(message) => {
            // SAFETY: as the caller promises.
            unsafe {
                error.write(CString::new(escape_nuls(&message)).unwrap_or_default().into_raw())
            };
            1
        }
    }
}

/// Frees a message.
///
/// # Safety
/// `error` must be one that `bellows_execute` gave, and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bellows_free_error(error: *mut c_char) {
    // SAFETY: as the caller promises.
    drop(unsafe { CString::from_raw(error) });
}

/// Validates the plan, and returns the stream that runs it as it is read.
fn start(
    plan: &[u8],
    task: &[u8],
    inputs: Vec<FFI_ArrowArrayStream>,
    memory_limit: usize,
) -> Result<FFI_ArrowArrayStream, Box<dyn std::error::Error>> {
    if let Some(refusal) = bellows_exec::validate(plan).refusal {
        return Err(refusal.into());
    }
    let inputs =
        inputs.into_iter().map(RecordBatchStreamReader::try_new).collect::<Result<_, _>>()?;
    crate::allocator::unwind_on_failure();
    let host = Host::standalone(Arc::new(streams::Inputs::new(inputs)));
    let budget = Arc::new(FixedBudget::new(memory_limit));
    let execution =
        Execution::new(PhysicalPlan::new(Plan::decode(plan)?)?, Task::decode(task)?, host, budget);
    Ok(FFI_ArrowArrayStream::new(Box::new(streams::Output::new(execution))))
}

/// Escapes NUL characters. A name in a plan can contain them, but a C string cannot.
fn escape_nuls(message: &str) -> String {
    message.replace('\0', "\\0")
}
