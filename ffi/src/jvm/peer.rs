//! A Java object that the library calls, from whichever of the JVM's threads it is running on.

use bellows_exec::HostError;
use bellows_memory::Budget;
use jni::objects::JObject;
use jni::refs::Global;
use jni::strings::JNIStr;
use jni::{Env, JValue, JavaVM, jni_sig, jni_str};

pub struct Peer {
    vm: JavaVM,
    pub object: Global<JObject<'static>>,
}

impl Peer {
    pub fn new(env: &Env, object: &JObject) -> jni::errors::Result<Self> {
        Ok(Self { vm: env.get_java_vm()?, object: env.new_global_ref(object)? })
    }

    /// Runs in a frame of its own, which frees its local references, and leaves no exception pending.
    pub fn call<T>(
        &self,
        call: impl FnOnce(&mut Env, &JObject) -> jni::errors::Result<T>,
    ) -> Result<T, HostError> {
        let result = self.vm.attach_current_thread(|env| {
            call(env, &self.object).inspect_err(|_| env.exception_clear())
        });
        result.map_err(|error| HostError(format!("a call into the JVM failed: {error}")))
    }

    fn take(&self, method: &JNIStr, bytes: usize) -> bool {
        let args = [JValue::Long(bytes.try_into().unwrap_or(i64::MAX))];
        self.call(|env, to| env.call_method(to, method, jni_sig!("(J)Z"), &args)?.z())
            .unwrap_or(false)
    }

    /// If this fails, a task's memory is given back when its callbacks close.
    fn give(&self, method: &JNIStr, bytes: usize) {
        let args = [JValue::Long(bytes as i64)];
        let _ = self.call(|env, to| env.call_method(to, method, jni_sig!("(J)V"), &args)?.v());
    }
}

/// For a `dev.bellows.memory.Budget`. Only a task's can be overdrawn.
impl Budget for Peer {
    fn acquire(&self, bytes: usize) -> bool {
        self.take(jni_str!("acquire"), bytes)
    }

    fn release(&self, bytes: usize) {
        self.give(jni_str!("release"), bytes)
    }

    fn overdraw(&self, bytes: usize) -> bool {
        self.take(jni_str!("overdraw"), bytes)
    }

    fn repay(&self, bytes: usize) {
        self.give(jni_str!("repay"), bytes)
    }
}
