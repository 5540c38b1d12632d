//! The process-wide LRU cache of compiled loops, keyed by the text of their Cranelift IR.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetFrontendConfig};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use lru::LruCache;

/// The estimated size at which the cache starts to evict loops.
const MAX_BYTES: usize = 16 << 20;

/// The first thread that needs a loop compiles it, while other threads wait on the `OnceLock`.
/// `None` records that compilation failed.
type Entry = Arc<OnceLock<Option<Arc<Code>>>>;
/// The signature of every compiled loop: the address of its parameters, and the number of rows.
type LoopFunction = unsafe extern "C" fn(*const u64, usize);

struct Cache {
    entries: LruCache<String, Entry>,
    bytes: usize,
}

fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> =
        LazyLock::new(|| Mutex::new(Cache { entries: LruCache::unbounded(), bytes: 0 }));
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Estimates the memory of one entry from its IR text. The text is stored as the key, and the
/// machine code is smaller than the text. The constant covers the `JITModule`, and the rounding of
/// the code up to whole pages.
fn entry_bytes(text: &str) -> usize {
    2 * text.len() + (8 << 10)
}

/// Estimates the memory that the cached loops use.
pub fn cached_bytes() -> usize {
    cache().bytes
}

static ISA: LazyLock<OwnedTargetIsa> = LazyLock::new(|| {
    let mut flags = settings::builder();
    for (name, value) in
        [("opt_level", "speed"), ("enable_verifier", "false"), ("unwind_info", "false")]
    {
        flags.set(name, value).expect("Cranelift has these settings");
    }
    let builder = cranelift_native::builder().expect("Cranelift supports this processor");
    builder.finish(settings::Flags::new(flags)).expect("the settings are consistent")
});

pub fn frontend_config() -> TargetFrontendConfig {
    ISA.frontend_config()
}

/// A compiled loop. Its memory is freed once neither the cache nor any task refers to it.
pub struct Code {
    pub entry: LoopFunction,
    module: Mutex<Option<JITModule>>,
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Ok(module) = self.module.get_mut()
            && let Some(module) = module.take()
        {
            // SAFETY: `entry` is only called through a live `Code`.
            unsafe { module.free_memory() }
        }
    }
}

/// Looks `function` up in the cache, and compiles it on a miss. Returns the code, or `None` if it
/// cannot be compiled, and whether this call ran the compiler.
pub fn get_or_compile(function: Function) -> (Option<Arc<Code>>, bool) {
    if !crate::barrier::can_publish_code() {
        return (None, false);
    }
    let key = function.display().to_string();
    let mut cache = cache();
    if !cache.entries.contains(&key) {
        cache.bytes += entry_bytes(&key);
        while cache.bytes > MAX_BYTES
            && let Some((oldest, _)) = cache.entries.pop_lru()
        {
            cache.bytes -= entry_bytes(&oldest);
        }
    }
    let entry = cache.entries.get_or_insert(key, Entry::default).clone();
    drop(cache);
    let mut is_new = false;
    let code = entry.get_or_init(|| {
        is_new = true;
        let log_failure =
            |error: &_| log::warn!("A loop did not compile, and runs on the evaluator: {error}");
        compile(function).inspect_err(log_failure).ok().map(Arc::new)
    });
    (code.clone(), is_new)
}

fn compile(function: Function) -> Result<Code, Box<dyn std::error::Error>> {
    // Verify once here. Cranelift's `enable_verifier` setting would verify after every pass.
    cranelift_codegen::verify_function(&function, &**ISA)?;
    let mut module = JITModule::new(JITBuilder::with_isa(ISA.clone(), default_libcall_names()));
    let id = module.declare_anonymous_function(&function.signature)?;
    module.define_function(id, &mut Context::for_function(function))?;
    module.finalize_definitions()?;
    // SAFETY: the emitter gives every function this signature.
    let entry = unsafe {
        std::mem::transmute::<*const u8, LoopFunction>(module.get_finalized_function(id))
    };
    Ok(Code { entry, module: Mutex::new(Some(module)) })
}
