//! Generates the Rust types for the messages in `proto/plan.proto`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["plan.proto"], ["proto"])?;
    Ok(prost_build::Config::new().btree_map(["."]).compile_fds(descriptors)?)
}
