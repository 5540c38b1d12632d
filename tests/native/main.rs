//! Runs serialised plans with no JVM. One binary, because each would link Cranelift again.

mod allocations;
mod bounded;
mod c_abi;
mod exchange;
mod faults;
mod fuzz;
mod jit;
mod joins;
mod layers;
mod malformed;
mod memory;
mod physical_plan;
mod plans;
mod run;
mod snapshots;
mod sorting;
mod spilling;
