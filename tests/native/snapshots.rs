//! Snapshots of how typical segments are fused into loops, and of the loops' Cranelift IR.
//!
//! `INSTA_UPDATE=always` rewrites the snapshot files.

use bellows_plan::DataType::{self, Boolean, Int, Long};
use bellows_plan::{EvalMode, JoinKind, Value};

use crate::plans::*;

fn explain(plan: &Plan) -> String {
    bellows_exec::explain(bellows_plan::Plan::decode(&plan.bytes(true)).unwrap()).unwrap()
}

#[test]
fn range_sum() {
    let id = column(0, &Long);
    let plan = Plan::range()
        .filter(&[predicate("equal", &[ansi("remainder", &[id.clone(), long(3)]), long(0)])]);
    let sum = Function::new("sum", ansi("multiply", &[id, long(2)]), &[Long]);
    insta::assert_snapshot!(explain(&plan.aggregate(&[], &[sum], true)));
}

#[test]
fn grouped_decimal_product() {
    let price = decimal(7, 2);
    let product =
        call("multiply", EvalMode::Ansi, &decimal(15, 4), &[column(1, &price), column(2, &price)]);
    let sum = Function::new("sum", product, &[decimal(25, 4), Boolean]);
    insta::assert_snapshot!(explain(&Plan::input(0, &[Int, price.clone(), price]).aggregate(
        &[column(0, &Int)],
        &[sum],
        true
    )));
}

#[test]
fn a_string_kernel_between_loops() {
    let (text, id) = (column(0, &DataType::String), column(1, &Long));
    let prefix = literal(Value::Bytes(b"a".as_slice().into()), &DataType::String);
    let filters = [
        predicate("greater", &[ansi("add", &[id.clone(), long(1)]), long(9)]),
        predicate("starts_with", &[text.clone(), prefix]),
    ];
    let plan = Plan::input(0, &[DataType::String, Long])
        .filter(&filters)
        .project(&[text, ansi("negate", &[id])]);
    insta::assert_snapshot!(explain(&plan));
}

#[test]
fn a_probe_inside_the_loop() {
    let plan = Plan::input(0, &[Int, Long]).join(
        Plan::input(1, &[Int]),
        JoinKind::Inner,
        false,
        &[0],
        None,
    );
    insta::assert_snapshot!(explain(&plan.aggregate(
        &[],
        &[Function::new("max", column(1, &Long), &[Long])],
        true
    )));
}
