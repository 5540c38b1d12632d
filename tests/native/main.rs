//! End-to-end tests of the native library, which run serialised plans without a JVM.
//!
//! All the tests are in one binary, because each further binary would link Cranelift again.

mod allocations;
mod c_abi;
mod exchange;
mod fuzz;
mod injected_failures;
mod jit;
mod joins;
mod large_values;
mod layers;
mod malformed;
mod memory;
mod physical_plan;
mod plans;
mod run;
mod snapshots;
mod sorting;
mod spilling;
