//! Tests that the native library refuses a malformed or unsupported plan with a reason, and never
//! panics on one.

use std::sync::Arc;

use bellows_memory::FixedBudget;
use bellows_plan::DataType::{Int, Long, Struct};
use bellows_plan::proto::SortKey;
use bellows_plan::{EvalMode, JoinKind, Value};

use crate::plans::*;
use crate::run::*;

fn refusal(plan: &Plan) -> String {
    bellows_exec::validate(&plan.bytes(true)).refusal.unwrap()
}

#[test]
fn a_refusal_states_its_cause() {
    let (input, id) = (|| Plan::input(0, &[Long]), column(0, &Long));
    let deep_expr = (0..401).fold(id.clone(), |inner, _| ansi("negate", &[inner]));
    let deep_plan = (0..100).fold(input(), |plan, _| plan.limit(1));
    let structs =
        [call("struct", EvalMode::Legacy, &Struct([Long].into()), std::slice::from_ref(&id))];
    for (plan, cause) in [
        (
            input().project(&[ansi("greatest", &[structs[0].clone(), structs[0].clone()])]),
            "no native kernel for greatest(struct<bigint>, struct<bigint>) as struct<bigint>",
        ),
        (input().project(&[ansi("SoundEx", &structs)]), "no native function for SoundEx"),
        (Plan::default(), "malformed plan: the operators do not form one tree"),
        (
            input().project(&[column(1, &Long)]),
            "malformed plan: there is no column 1 of type bigint",
        ),
        (input().project(&[column(0, &Int)]), "malformed plan: there is no column 0 of type int"),
        (input().filter(std::slice::from_ref(&id)), "malformed plan: a predicate has type bigint"),
        (
            input().project(&[literal(Value::Boolean(true), &Int)]),
            "malformed plan: true is not a value of type int",
        ),
        (input().partition(0, &[0]), "malformed plan: there cannot be 0 partitions"),
        (
            input().project(&[ansi("add", std::slice::from_ref(&id))]),
            "no native kernel for add(bigint) as bigint",
        ),
        (
            input().aggregate(&[], &[Function::new("sum", id, &[Int])], false),
            "no native aggregate for sum(bigint)",
        ),
        (input().project(&[deep_expr]), "an expression is nested more than 400 deep"),
        (deep_plan, "a plan is nested more than 100 deep"),
    ] {
        assert_eq!(refusal(&plan), cause);
    }
    assert!(
        bellows_exec::validate(b"\xff")
            .refusal
            .unwrap()
            .starts_with("malformed plan: failed to decode")
    );
}

#[test]
fn no_changed_byte_causes_a_panic() {
    let (id, other) = (column(0, &Long), column(1, &Long));
    let sum = Function::new("sum", ansi("multiply", &[other.clone(), long(3)]), &[Long]);
    let plan = Plan::input(0, &[Long])
        .filter(&[predicate("less", &[ansi("remainder", &[id.clone(), long(5)]), long(4)])])
        .join(
            Plan::input(1, &[Long]),
            JoinKind::LeftOuter,
            false,
            &[0],
            Some(&predicate("is_not_null", &[other])),
        )
        .aggregate(&[id], &[sum], false)
        .sort(&[SortKey::default()], Some(9))
        .partition(3, &[0]);
    let rows: Vec<Row> = (0..30).map(|id| vec![integer(id % 20)]).collect();
    let (bytes, mut refused, mut ran) = (plan.bytes(true), 0, 0);
    for position in 0..bytes.len() {
        for byte in (0..20).chain([0x7f, 0xff]) {
            let mut changed = bytes.clone();
            changed[position] = byte;
            if bellows_exec::validate(&changed).refusal.is_some() {
                refused += 1;
            } else {
                run_with_budget(&changed, &[&rows, &rows], Arc::new(FixedBudget::new(usize::MAX)));
                ran += 1;
            }
        }
    }
    assert!(refused > 1000 && ran > 100, "{refused} were refused and {ran} ran");
}
