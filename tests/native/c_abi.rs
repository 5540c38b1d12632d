//! Tests that the committed C header matches cbindgen's output, and that a C program can run a plan
//! through that header.

use std::path::Path;
use std::process::Command;

use bellows_plan::DataType::Long;

use crate::plans::*;

const FFI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ffi");

/// `INSTA_UPDATE=always` rewrites the header, as it does the snapshots.
#[test]
fn the_header_is_current() {
    let (header, generated) =
        (format!("{FFI}/include/bellows.h"), include_str!(concat!(env!("OUT_DIR"), "/bellows.h")));
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        std::fs::write(&header, generated).unwrap();
    }
    assert_eq!(std::fs::read_to_string(header).unwrap(), generated);
}

/// This test links against `libbellows.so`. `cargo test` does not build that library, so run
/// `cargo build` first.
#[test]
fn a_c_program_runs_a_plan() {
    let executable = std::env::current_exe().unwrap();
    let (library, scratch) =
        (executable.ancestors().nth(2).unwrap(), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let (program, plan_file) = (scratch.join("run_plan"), scratch.join("plan.bin"));
    let compiled = Command::new("cc")
        .args(["-std=c11", "-Wall", "-Wextra", "-Werror", "-I", &format!("{FFI}/include")])
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/native/run_plan.c"))
        .arg(library.join("libbellows.so"))
        .arg("-o")
        .arg(&program)
        .status();
    assert!(compiled.unwrap().success());
    let run = |plan: &[u8]| {
        std::fs::write(&plan_file, plan).unwrap();
        let output = Command::new(&program).arg(&plan_file).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };

    let (input, id) = (Plan::input(0, &[Long]), column(0, &Long));
    let odd = predicate("equal", &[ansi("remainder", &[id.clone(), long(2)]), long(1)]);
    let squares =
        input.clone().filter(&[odd]).project(&[ansi("multiply", &[id.clone(), id.clone()])]);
    assert_eq!(run(&squares.bytes(true)), (0, "format l\n1\n9\n25\ninput released\n".into()));

    let (status, text) =
        run(&input.project(&[ansi("integral_divide", &[long(1), id])]).bytes(true));
    assert!(
        status == 2 && text.contains("integral_divide(1: bigint, 0: bigint) has no result"),
        "{text}"
    );
    let (status, text) = run(&Plan::input(0, &[bellows_plan::DataType::Int]).bytes(true));
    assert!(status == 2 && text.contains("input 0: its types are [Int64], not [Int32]"), "{text}");
    assert_eq!(
        run(b""),
        (1, "input released\nmalformed plan: the operators do not form one tree\n".into())
    );
}
