//! Runs a plan as pipelines, on the thread that pulls.
#![forbid(unsafe_code)]

mod aggregate;
mod buffered;
mod builder;
mod callback;
mod checksums;
mod contenders;
mod context;
mod error;
mod exchange;
mod execution;
mod expand;
mod generate;
mod host;
mod join;
mod limit;
mod pace;
mod passes;
mod pipeline;
mod scan;
mod segment;
mod sort;
mod sources;
mod spill;
mod store;
mod stow;
mod unsafe_rows;
mod window;
mod write;

pub use bellows_jit::cached_bytes as code_bytes;
pub use error::{Error, panic_message};
pub use execution::{Execution, explain, validate};
pub use host::{Cipher, Host, HostCall, HostError, NoHost};
pub use join::{release_idle_tables, release_shared_table, release_spilled_tables};
pub use spill::Holders;

pub type Result<T> = std::result::Result<T, Error>;
