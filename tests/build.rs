//! Has cbindgen write the C header, for a test to compare with the one in `ffi/include`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (config, source) = ("../ffi/cbindgen.toml", "../ffi/src/c/mod.rs");
    println!("cargo::rerun-if-changed={config}\ncargo::rerun-if-changed={source}");
    let builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_file(config)?);
    builder.with_src(source).generate()?.write_to_file(std::env::var("OUT_DIR")? + "/bellows.h");
    Ok(())
}
