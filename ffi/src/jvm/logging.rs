//! Sends the `log` crate's records to an SLF4J logger.

use jni::objects::JObject;
use jni::{Env, jni_sig, jni_str};
use log::{Level, LevelFilter, Log, Metadata, Record};

use super::java_object::JavaObject;

struct JvmLog(JavaObject);

/// Installs the logger, unless one is installed already. `level` runs from 1 for errors to 5 for
/// traces.
pub fn start(env: &Env, logger: &JObject, level: i32) -> jni::errors::Result<()> {
    let log = JvmLog(JavaObject::new(env, logger)?);
    if log::set_logger(Box::leak(Box::new(log))).is_ok() {
        log::set_max_level(LevelFilter::iter().nth(level as usize).unwrap_or(LevelFilter::Trace));
    }
    Ok(())
}

impl Log for JvmLog {
    /// Passes only Bellows' own records. Cranelift and the JNI bindings log a lot that is of no use
    /// to a Spark user.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("bellows")
    }

    fn log(&self, record: &Record) {
        let method = match record.level() {
            _ if !self.enabled(record.metadata()) => return,
            Level::Error => jni_str!("error"),
            Level::Warn => jni_str!("warn"),
            Level::Info => jni_str!("info"),
            Level::Debug | Level::Trace => jni_str!("debug"),
        };
        let _ = self.0.call(|env, logger| {
            let message = env.new_string(record.args().to_string())?;
            env.call_method(
                logger,
                method,
                jni_sig!("(Ljava/lang/String;)V"),
                &[(&message).into()],
            )?
            .v()
        });
    }

    fn flush(&self) {}
}
