//! A reference to a Java object that the native library can call from any of the JVM's threads.

use bellows_exec::HostError;
use bellows_memory::Budget;
use jni::objects::JObject;
use jni::refs::Global;
use jni::strings::JNIStr;
use jni::{Env, JValue, JavaVM, jni_sig, jni_str};

pub struct JavaObject {
    vm: JavaVM,
    pub object: Global<JObject<'static>>,
}

impl JavaObject {
    pub fn new(env: &Env, object: &JObject) -> jni::errors::Result<Self> {
        Ok(Self { vm: env.get_java_vm()?, object: env.new_global_ref(object)? })
    }

    /// Runs `call` in a new JNI frame, which frees its local references. If Java throws, clears the
    /// pending exception and returns an error.
    pub fn call<T>(
        &self,
        call: impl FnOnce(&mut Env, &JObject) -> jni::errors::Result<T>,
    ) -> Result<T, HostError> {
        let result = self.vm.attach_current_thread(|env| {
            call(env, &self.object).inspect_err(|_| env.exception_clear())
        });
        result.map_err(|error| HostError(format!("a call into the JVM failed: {error}")))
    }

    /// Calls a `Budget` method that asks for memory. A call that fails counts as a refusal.
    fn request_bytes(&self, method: &JNIStr, bytes: usize) -> bool {
        let args = [JValue::Long(bytes.try_into().unwrap_or(i64::MAX))];
        self.call(|env, budget| env.call_method(budget, method, jni_sig!("(J)Z"), &args)?.z())
            .unwrap_or(false)
    }

    /// Calls a `Budget` method that returns memory. A failure is ignored, because a task's memory
    /// is returned anyway when its `Callbacks` object closes.
    fn return_bytes(&self, method: &JNIStr, bytes: usize) {
        let args = [JValue::Long(bytes as i64)];
        let _ =
            self.call(|env, budget| env.call_method(budget, method, jni_sig!("(J)V"), &args)?.v());
    }
}

/// Valid only if the object is a `dev.bellows.memory.Budget`. Only a task's budget can be
/// overdrawn.
impl Budget for JavaObject {
    fn acquire(&self, bytes: usize) -> bool {
        self.request_bytes(jni_str!("acquire"), bytes)
    }

    fn release(&self, bytes: usize) {
        self.return_bytes(jni_str!("release"), bytes)
    }

    fn overdraw(&self, bytes: usize) -> bool {
        self.request_bytes(jni_str!("overdraw"), bytes)
    }

    fn repay(&self, bytes: usize) {
        self.return_bytes(jni_str!("repay"), bytes)
    }
}
