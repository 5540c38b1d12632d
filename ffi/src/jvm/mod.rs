//! The JNI entry points of `dev.bellows.jni.Native`, which documents them. A panic or a JNI error
//! in an entry point becomes a `RuntimeException`.

mod allocator_tuning;
mod arrays;
mod ballast;
mod host;
mod java_object;
mod logging;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::ffi::FFI_ArrowArray;
use bellows_exec::{Error, Execution, PhysicalPlan, SpillableOperators};
use bellows_plan::{Plan, Task, malformed};
use jni::errors::{Result, ThrowRuntimeExAndDefault};
use jni::objects::{JByteArray, JLongArray, JObject, JString};
use jni::{Env, EnvUnowned, jni_sig, jni_str};
use prost::Message;

use self::arrays::BatchLayout;
use self::java_object::JavaObject;

/// The number of native objects that the JVM has not freed yet, for detecting leaks.
static LIVE_OBJECTS: AtomicI64 = AtomicI64::new(0);

/// A token that counts its owner in [`LIVE_OBJECTS`] until it is dropped.
struct LiveToken;

impl LiveToken {
    fn new() -> Self {
        LIVE_OBJECTS.fetch_add(1, Relaxed);
        Self
    }
}

impl Drop for LiveToken {
    fn drop(&mut self) {
        LIVE_OBJECTS.fetch_sub(1, Relaxed);
    }
}

/// One execution. The JVM holds the address of this struct as a `Long`.
struct Handle {
    execution: Mutex<Execution>,
    /// Kept outside the execution's lock, because a spill request can arrive while the execution is
    /// running.
    spillable_operators: Arc<SpillableOperators>,
    /// The layouts of the output columns.
    layout: BatchLayout,
    callbacks: Arc<JavaObject>,
    _live: LiveToken,
}

impl Handle {
    fn execution(&self) -> MutexGuard<'_, Execution> {
        self.execution.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// # Safety
/// `handle` must come from `open`, and must not be closed while the result is in use.
unsafe fn borrow<'a>(handle: i64) -> &'a Handle {
    // SAFETY: as the caller promises.
    unsafe { &*(handle as *const Handle) }
}

/// Makes the JVM throw Spark's exception for `error`, by calling `Callbacks.fail`.
fn fail<T: Default>(env: &mut Env, callbacks: &JObject, error: &Error) -> Result<T> {
    let failure = env.byte_array_from_slice(&error.to_failure().encode_to_vec())?;
    env.call_method(callbacks, jni_str!("fail"), jni_sig!("([B)V"), &[(&failure).into()])?;
    Ok(T::default())
}

/// Exports each function as a JNI method of `dev.bellows.jni.Native`.
macro_rules! entry_points {
    ($(fn $name:ident($env:ident $(, $arg:ident: $type:ty)*) -> $result:ty $body:block)*) => {$(
        #[unsafe(export_name = concat!("Java_dev_bellows_jni_Native_", stringify!($name)))]
        #[allow(non_snake_case)]
        extern "system" fn $name<'a>(mut env: EnvUnowned<'a>, _: JObject<'a> $(, $arg: $type)*) -> $result {
            env.with_env(|$env| -> Result<$result> { $body }).resolve::<ThrowRuntimeExAndDefault>()
        }
    )*};
}

entry_points! {
    fn start(env, logger: JObject<'a>, level: i32) -> () {
        crate::allocator::unwind_on_failure();
        logging::start(env, &logger, level)
    }

    fn validate(env, plan: JByteArray<'a>) -> JByteArray<'a> {
        let verdict = bellows_exec::validate(&env.convert_byte_array(&plan)?);
        env.byte_array_from_slice(&verdict.encode_to_vec())
    }

    fn explain(env, plan: JByteArray<'a>) -> JString<'a> {
        let plan = Plan::decode(&env.convert_byte_array(&plan)?).map_err(Error::from);
        env.new_string(plan.and_then(bellows_exec::explain).unwrap_or_else(|error| error.to_string()))
    }

    fn open(env, plan: JByteArray<'a>, task: JByteArray<'a>, jvm_layouts: JString<'a>, callbacks: JObject<'a>) -> i64 {
        let (plan, task) = (env.convert_byte_array(&plan)?, env.convert_byte_array(&task)?);
        let (plan, task) = match Plan::decode(&plan).and_then(|plan| Ok((plan, Task::decode(&task)?))) {
            Ok(decoded) => decoded,
            Err(error) => return fail(env, &callbacks, &error.into()),
        };
        let (layout, jvm_layouts) = (BatchLayout::new(plan.output()), jvm_layouts.try_to_string(env)?);
        if layout.letters != jvm_layouts {
            let error = malformed!("its column layouts are {}, but the JVM expects {jvm_layouts}", layout.letters);
            return fail(env, &callbacks, &error.into());
        }
        let plan = match PhysicalPlan::new(plan) {
            Ok(plan) => plan,
            Err(error) => return fail(env, &callbacks, &error.into()),
        };
        let callbacks = Arc::new(JavaObject::new(env, &callbacks)?);
        let execution = Execution::new(plan, task, host::host(callbacks.clone()), callbacks.clone());
        let (spillable_operators, execution) = (execution.spillable_operators(), Mutex::new(execution));
        Ok(Box::into_raw(Box::new(Handle { execution, spillable_operators, layout, callbacks, _live: LiveToken::new() })) as i64)
    }

    fn next(env, handle: i64, array: i64) -> bool {
        // SAFETY: the JVM iterator that owns the handle and the struct calls this under its lock.
        let (handle, array) = unsafe { (borrow(handle), &mut *(array as *mut FFI_ArrowArray)) };
        *array = FFI_ArrowArray::empty();
        match catch_unwind(AssertUnwindSafe(|| handle.execution().next_batch())) {
            Ok(Ok(batch)) => Ok(batch.map(|batch| *array = handle.layout.export(batch)).is_some()),
            Ok(Err(error)) => fail(env, &handle.callbacks.object, &error),
            // Report the panic through `Callbacks.fail`, so that a JVM exception that caused it is
            // not lost.
            Err(panic) => fail(env, &handle.callbacks.object, &crate::error_of_panic(&*panic)),
        }
    }

    fn spill(_env, handle: i64) -> bool {
        // SAFETY: the task's budget holds its lock during this call, and forgets the handle under
        // that lock before the handle is closed.
        Ok(unsafe { borrow(handle) }.spillable_operators.spill_largest(bellows_memory::WORKING_BYTES))
    }

    fn metrics(env, handle: i64) -> JLongArray<'a> {
        // SAFETY: the JVM iterator that owns the handle calls this under its lock.
        let metrics = unsafe { borrow(handle) }.execution().metrics();
        let array = env.new_long_array(metrics.len())?;
        array.set_region(env, 0, &metrics.into_iter().map(|metric| metric as i64).collect::<Vec<_>>())?;
        Ok(array)
    }

    fn close(_env, handle: i64) -> () {
        // SAFETY: the handle came from `open`, and its owner closes it once.
        drop(unsafe { Box::from_raw(handle as *mut Handle) });
        Ok(())
    }

    fn releaseTable(_env, name: i64) -> () {
        bellows_exec::release_shared_table(name as u64);
        Ok(())
    }

    fn codeBytes(_env) -> i64 {
        Ok(bellows_exec::code_bytes() as i64)
    }

    fn configureAllocators(_env, budget: i64, keeps_freed_memory: bool) -> () {
        allocator_tuning::configure(budget, keeps_freed_memory);
        Ok(())
    }

    fn returnFreeMemory(_env) -> () {
        allocator_tuning::trim();
        Ok(())
    }

    fn releaseIdleTables(_env) -> () {
        bellows_exec::release_idle_tables();
        bellows_exec::release_spilled_tables();
        Ok(())
    }

    fn releasePages(env, ballast: JLongArray<'a>) -> i64 {
        Ok(ballast::release_pages(env, &ballast)? as i64)
    }

    fn newArray(_env) -> i64 {
        // `freeArray` drops the matching token.
        std::mem::forget(LiveToken::new());
        Ok(Box::into_raw(Box::new(FFI_ArrowArray::empty())) as i64)
    }

    fn resetArray(_env, array: i64) -> () {
        // SAFETY: the struct came from `newArray`, and has one owner.
        unsafe { *(array as *mut FFI_ArrowArray) = arrays::new_owner() };
        Ok(())
    }

    fn allocate(_env, array: i64, bytes: i64) -> i64 {
        // SAFETY: the struct's owner has called `resetArray` on it.
        Ok(unsafe { arrays::allocate(&*(array as *const FFI_ArrowArray), bytes as usize) } as i64)
    }

    fn freeArray(_env, array: i64) -> () {
        // Dropping a `LiveToken` undoes the count that `newArray` added.
        // SAFETY: the struct came from `newArray`, and its owner frees it once.
        drop((unsafe { Box::from_raw(array as *mut FFI_ArrowArray) }, LiveToken));
        Ok(())
    }

    fn liveObjects(_env) -> i64 {
        Ok(LIVE_OBJECTS.load(Relaxed))
    }
}
