//! Shuffle blocks, and the nested values that they carry.

use std::sync::Arc;

use bellows_exec::Host;
use bellows_plan::DataType::{self, Array, Binary, Boolean, Double, Int, Long, Map, Struct};
use bellows_plan::{EvalMode, Value};

use super::{Panics, budget, fuzz, succeeds};
use crate::plans::*;
use crate::run::*;

fn bytes(value: &Value) -> Vec<u8> {
    let Value::Bytes(bytes) = value else { panic!("{value} is not bytes") };
    bytes.to_vec()
}

fn accepts(plan: &[u8], input: Vec<u8>) -> bool {
    let rows = [vec![Value::Bytes(input.into())]];
    succeeds(start(plan, Host::standalone(Arc::new(Inputs::new(&[&rows]))), budget()))
}

fn text(number: i64) -> Value {
    Value::Bytes("x".repeat(number as usize).into_bytes().into())
}

#[test]
fn shuffle_blocks() {
    let types = [Int, Long, Double, Boolean, DataType::String, decimal(38, 2)];
    let row = |n: i64| {
        let some = |value| if n % 5 == 4 { Value::Null } else { value };
        vec![
            integer(7),
            some(integer(n << (3 * n))),
            Value::Floating(0.5),
            Value::Boolean(n > 3),
            some(text(n)),
            integer(i128::from(n) << 70),
        ]
    };
    let encode = Plan::input(0, &types).partition(1, &[0]).project(&[column(1, &Binary)]);
    let blocks = [1, 3, 19].map(|rows| {
        bytes(&run(&encode, false, &[&(0..rows).map(row).collect::<Vec<_>>()]).rows()[0][0])
    });
    let decode = Plan::input(0, &[Binary]).decode(&types).bytes(false);
    assert!(blocks.iter().all(|block| accepts(&decode, block.clone())));
    fuzz(100_000, Panics::OnlyInLibraries, move |dice| {
        let block = dice.pick(&blocks);
        accepts(&decode, dice.damage(block, &[]))
    });
}

#[test]
fn nested_values() {
    let of = |name, result: &DataType, args: &[Expr]| call(name, EvalMode::Legacy, result, args);
    let (words, int) = (Array(DataType::String.into()), |n: i32| literal(integer(n), &Int));
    let (lists, entry) = (Array(words.clone().into()), Map([Int, words.clone()].into()));
    let whole = Struct([lists.clone(), entry.clone(), decimal(38, 2)].into());
    let list = of(
        "array",
        &words,
        &[text(3), Value::Null, text(20)].map(|own| literal(own, &DataType::String)),
    );
    let parts = [
        of("array", &lists, &[list.clone(), list.clone()]),
        of("map", &entry, &[int(1), list.clone()]),
        literal(integer(1i128 << 90), &decimal(38, 2)),
    ];
    let value = bytes(
        &run(
            &Plan::input(0, &[Int]).project(&[of("struct", &whole, &parts)]),
            false,
            &[&[vec![integer(0)]]],
        )
        .rows()[0][0],
    );
    let field = |index: usize| {
        of("get_struct_field", &whole.children()[index], &[column(0, &whole), int(index as i32)])
    };
    let readers = [
        of("flatten", &words, &[field(0)]),
        of("sort_array", &lists, &[field(0), literal(Value::Boolean(true), &Boolean)]),
        of("slice", &lists, &[field(0), int(-1), int(9)]),
        test("array_contains", &[field(0), list]),
        of("get_map_value", &words, &[field(1), int(1)]),
        of("map_values", &lists, &[field(1)]),
        test("less", &[field(0), field(0)]),
        field(2),
    ];
    let plans = readers
        .map(|reader| Plan::input(0, std::slice::from_ref(&whole)).project(&[reader]).bytes(false));
    assert!(plans.iter().all(|plan| accepts(plan, value.clone())));
    fuzz(50_000, Panics::Allowed, move |dice| {
        let damaged = dice.damage(&value, &[]);
        accepts(&dice.pick(&plans)[..], damaged)
    });
}
