//! A task's `Callbacks` object as the plan's host. It keeps any exception that it throws.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bellows_exec::{
    Cipher, Host, HostCall, HostError, HostFunctions, Inputs, RemoteFiles, ScanFallback,
    SpillStorage, SplitId, TaskControl,
};
use bellows_memory::Budget;
use bellows_plan::DataType;
use bellows_vector::Batch;
use jni::objects::{JByteArray, JObject, JString};
use jni::{Env, JValue, jni_sig, jni_str};

use super::arrays::Shape;
use super::peer::Peer;

/// A batch can take less time than a call into the JVM.
const CANCELLATION_INTERVAL: Duration = Duration::from_millis(5);

struct JvmHost {
    callbacks: Arc<Peer>,
    next_check: Mutex<Instant>,
}

/// A host in which `callbacks` plays every role.
pub fn host(callbacks: Arc<Peer>) -> Host {
    let jvm = Arc::new(JvmHost { callbacks, next_check: Mutex::new(Instant::now()) });
    Host {
        inputs: jvm.clone(),
        task: jvm.clone(),
        spill: jvm.clone(),
        functions: Some(jvm.clone()),
        files: Some(jvm.clone()),
        scans: Some(jvm),
    }
}

impl JvmHost {
    /// Takes the contents of the `ArrowBatch` that `pull` returns.
    fn take(
        &self,
        types: &[DataType],
        pull: impl for<'a> FnOnce(&mut Env<'a>, &JObject) -> jni::errors::Result<JObject<'a>>,
    ) -> Result<Option<Batch>, HostError> {
        let offered = self.callbacks.call(|env, callbacks| {
            let batch = pull(env, callbacks)?;
            if batch.is_null() {
                return Ok(None);
            }
            let address =
                env.call_method(&batch, jni_str!("address"), jni_sig!("()J"), &[])?.j()?;
            let layouts = env
                .call_method(&batch, jni_str!("layouts"), jni_sig!("()Ljava/lang/String;"), &[])?
                .l()?;
            Ok(Some((address, env.cast_local::<JString>(layouts)?.try_to_string(env)?)))
        })?;
        let (Some((address, layouts)), shape) = (offered, Shape::new(types)) else {
            return Ok(None);
        };
        if layouts != shape.letters {
            return Err(HostError(format!(
                "an input's layouts are {layouts}, not {}",
                shape.letters
            )));
        }
        // SAFETY: an `ArrowBatch` that is offered holds columns of its layouts, which are the shape's.
        unsafe { shape.import(address as _) }
            .map(Some)
            .map_err(|error| HostError(error.to_string()))
    }
}

fn int(value: usize) -> JValue<'static> {
    JValue::Int(value as i32)
}

impl TaskControl for JvmHost {
    fn check_cancelled(&self) -> Result<(), HostError> {
        let now = Instant::now();
        if let Ok(mut next_check) = self.next_check.lock() {
            if now < *next_check {
                return Ok(());
            }
            *next_check = now + CANCELLATION_INTERVAL;
        }
        self.callbacks.call(|env, to| {
            env.call_method(to, jni_str!("checkCancelled"), jni_sig!("()V"), &[])?.v()
        })
    }

    fn shared_budget(&self) -> Result<Arc<dyn Budget>, HostError> {
        let signature = jni_sig!("()Ldev/bellows/memory/Budget;");
        let budget = self.callbacks.call(|env, to| {
            let budget = env.call_method(to, jni_str!("sharedBudget"), signature, &[])?.l()?;
            Peer::new(env, &budget)
        });
        Ok(Arc::new(budget?))
    }
}

impl SpillStorage for JvmHost {
    fn directory(&self) -> Result<PathBuf, HostError> {
        self.callbacks.call(|env, to| {
            let signature = jni_sig!("()Ljava/lang/String;");
            let path = env.call_method(to, jni_str!("spillDirectory"), signature, &[])?.l()?;
            Ok(env.cast_local::<JString>(path)?.try_to_string(env)?.into())
        })
    }

    fn cipher(&self, cipher: Cipher, bytes: Vec<u8>) -> Result<Vec<u8>, HostError> {
        self.callbacks.call(|env, to| {
            if !env.call_method(to, jni_str!("encrypts"), jni_sig!("()Z"), &[])?.z()? {
                return Ok(bytes);
            }
            let given = env.byte_array_from_slice(&bytes)?;
            let args = [JValue::Bool(cipher == Cipher::Encrypt), (&given).into()];
            let result =
                env.call_method(to, jni_str!("cipher"), jni_sig!("(Z[B)[B"), &args)?.l()?;
            let result = env.cast_local::<JByteArray>(result)?;
            env.convert_byte_array(&result)
        })
    }
}

impl Inputs for JvmHost {
    fn next_input(&self, index: usize, types: &[DataType]) -> Result<Option<Batch>, HostError> {
        let signature = jni_sig!("(I)Ldev/bellows/vector/ArrowBatch;");
        self.take(types, |env, to| {
            env.call_method(to, jni_str!("nextInput"), signature, &[int(index)])?.l()
        })
    }
}

impl HostFunctions for JvmHost {
    fn evaluate(&self, call: &HostCall, types: &[DataType]) -> Result<Batch, HostError> {
        let answer = self.take(types, |env, to| {
            let rows = env.byte_array_from_slice(&call.rows)?;
            let mut ints = |values: &[i32]| {
                let array = env.new_int_array(values.len())?;
                array.set_region(env, 0, values).map(|()| array)
            };
            let (ends, faulty) = (ints(&call.ends)?, ints(&call.faulty)?);
            let (operator, expr) = (int(call.site.operator), int(call.site.expr));
            let args = [
                operator,
                expr,
                (&rows).into(),
                (&ends).into(),
                (&faulty).into(),
                JValue::Bool(call.stops),
            ];
            let signature = jni_sig!("(II[B[I[IZ)Ldev/bellows/vector/ArrowBatch;");
            env.call_method(to, jni_str!("evaluate"), signature, &args)?.l()
        });
        answer?.ok_or_else(|| HostError("a callback gave no answer".into()))
    }
}

impl ScanFallback for JvmHost {
    fn enter_split(&self, operator: usize, split: Option<usize>) -> Result<(), HostError> {
        let args = [int(operator), split.map_or(JValue::Int(-1), int)];
        self.callbacks.call(|env, to| {
            env.call_method(to, jni_str!("enterSplit"), jni_sig!("(II)V"), &args)?.v()
        })
    }

    fn is_file_ignored(&self) -> Result<bool, HostError> {
        self.callbacks.call(|env, to| {
            env.call_method(to, jni_str!("isFileIgnored"), jni_sig!("()Z"), &[])?.z()
        })
    }

    fn next_from_split(
        &self,
        SplitId { operator, split }: SplitId,
        types: &[DataType],
    ) -> Result<Option<Batch>, HostError> {
        let (signature, args) =
            (jni_sig!("(II)Ldev/bellows/vector/ArrowBatch;"), [int(operator), int(split)]);
        self.take(types, |env, to| {
            env.call_method(to, jni_str!("nextFromSplit"), signature, &args)?.l()
        })
    }
}

impl RemoteFiles for JvmHost {
    fn prefetch(
        &self,
        SplitId { operator, split }: SplitId,
        ranges: &[Range<u64>],
    ) -> Result<(), HostError> {
        let ends: Vec<i64> =
            ranges.iter().flat_map(|own| [own.start as i64, own.end as i64]).collect();
        self.callbacks.call(|env, to| {
            let array = env.new_long_array(ends.len())?;
            array.set_region(env, 0, &ends)?;
            let args = [int(operator), int(split), (&array).into()];
            env.call_method(to, jni_str!("prefetch"), jni_sig!("(II[J)V"), &args)?.v()
        })
    }

    fn read(
        &self,
        SplitId { operator, split }: SplitId,
        offset: u64,
        into: &mut [u8],
    ) -> Result<(), HostError> {
        self.callbacks.call(|env, to| {
            // SAFETY: the JVM uses the buffer only during this call.
            let buffer = unsafe { env.new_direct_byte_buffer(into.as_mut_ptr(), into.len()) }?;
            let args = [int(operator), int(split), JValue::Long(offset as i64), (&buffer).into()];
            env.call_method(
                to,
                jni_str!("readFile"),
                jni_sig!("(IIJLjava/nio/ByteBuffer;)V"),
                &args,
            )?
            .v()
        })
    }
}
