//! Machine code, kept for the life of the process by the text of its IR, up to a bound.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetFrontendConfig};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use lru::LruCache;

const MAX_BYTES: usize = 16 << 20;

type Entry = Arc<OnceLock<Option<Arc<Code>>>>;
type Signature = unsafe extern "C" fn(*const u64, usize);

struct Cache {
    entries: LruCache<String, Entry>,
    bytes: usize,
}

fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> =
        LazyLock::new(|| Mutex::new(Cache { entries: LruCache::unbounded(), bytes: 0 }));
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A loop's code is smaller than its text, and takes whole pages beside its module.
fn entry_bytes(text: &str) -> usize {
    2 * text.len() + (8 << 10)
}

/// About how much memory the cached loops take.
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

/// A compiled loop, freed once the cache and every task have let go of it.
pub struct Code {
    pub entry: Signature,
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

/// The function's code, or `None` if it does not compile, and whether this call compiled it.
pub fn code_for(function: Function) -> (Option<Arc<Code>>, bool) {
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
        let failed =
            |error: &_| log::warn!("A loop did not compile, and runs on the evaluator: {error}");
        compile(function).inspect_err(failed).ok().map(Arc::new)
    });
    (code.clone(), is_new)
}

fn compile(function: Function) -> Result<Code, Box<dyn std::error::Error>> {
    // Once here, and not after each of Cranelift's passes.
    cranelift_codegen::verify_function(&function, &**ISA)?;
    let mut module = JITModule::new(JITBuilder::with_isa(ISA.clone(), default_libcall_names()));
    let id = module.declare_anonymous_function(&function.signature)?;
    module.define_function(id, &mut Context::for_function(function))?;
    module.finalize_definitions()?;
    // SAFETY: the emitter gives every function this signature.
    let entry =
        unsafe { std::mem::transmute::<*const u8, Signature>(module.get_finalized_function(id)) };
    Ok(Code { entry, module: Mutex::new(Some(module)) })
}
