//! Fuzzes the decoder of shuffle blocks, and the functions that read the nested values in them.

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

/// Whether the plan runs without an error on a single row that holds `input`.
fn accepts(plan: &[u8], input: Vec<u8>) -> bool {
    let rows = [vec![Value::Bytes(input.into())]];
    succeeds(start(plan, Host::standalone(Arc::new(Inputs::new(&[&rows]))), budget()))
}

fn text(number: i64) -> Value {
    Value::Bytes("x".repeat(number as usize).into_bytes().into())
}

#[test]
fn shuffle_blocks() {
    let types = [Int, Long, Double, Boolean, DataType::String, decimal(38, 2), Long, Binary];
    let row = |n: i64| {
        let nullable = |value| if n % 5 == 4 { Value::Null } else { value };
        vec![
            integer(7),
            nullable(integer(n << (3 * n))),
            Value::Floating(0.5),
            Value::Boolean(n > 3),
            nullable(text(n)),
            integer(i128::from(n) << 70),
            integer(n / 4 * 1000),
            text(n % 3 * 9),
        ]
    };
    let encode = Plan::input(0, &types)
        .partition(1, &[0])
        .for_direct_shuffle()
        .project(&[column(1, &Binary)]);
    let blocks = [1, 3, 19].map(|rows| {
        bytes(&run(&encode, false, &[&(0..rows).map(row).collect::<Vec<_>>()]).rows()[0][0])
    });
    let decode = Plan::input(0, &[Binary]).decode(&types).bytes(false);
    assert!(blocks.iter().all(|block| accepts(&decode, block.clone())));
    fuzz(100_000, Panics::OnlyInLibraries, move |mutator| {
        let block = mutator.select_columns(&blocks);
        accepts(&decode, mutator.damage(block, &[]))
    });
}

#[test]
fn nested_values() {
    let legacy_call =
        |name, result: &DataType, args: &[Expr]| call(name, EvalMode::Legacy, result, args);
    let (strings, int) = (Array(DataType::String.into()), |n: i32| literal(integer(n), &Int));
    let (lists, map_type) = (Array(strings.clone().into()), Map([Int, strings.clone()].into()));
    let struct_type = Struct([lists.clone(), map_type.clone(), decimal(38, 2)].into());
    let list = legacy_call(
        "array",
        &strings,
        &[text(3), Value::Null, text(20)].map(|value| literal(value, &DataType::String)),
    );
    let fields = [
        legacy_call("array", &lists, &[list.clone(), list.clone()]),
        legacy_call("map", &map_type, &[int(1), list.clone()]),
        literal(integer(1i128 << 90), &decimal(38, 2)),
    ];
    let value = bytes(
        &run(
            &Plan::input(0, &[Int]).project(&[legacy_call("struct", &struct_type, &fields)]),
            false,
            &[&[vec![integer(0)]]],
        )
        .rows()[0][0],
    );
    let field = |index: usize| {
        legacy_call(
            "get_struct_field",
            &struct_type.children()[index],
            &[column(0, &struct_type), int(index as i32)],
        )
    };
    let readers = [
        legacy_call("flatten", &strings, &[field(0)]),
        legacy_call("sort_array", &lists, &[field(0), literal(Value::Boolean(true), &Boolean)]),
        legacy_call("slice", &lists, &[field(0), int(-1), int(9)]),
        predicate("array_contains", &[field(0), list]),
        legacy_call("get_map_value", &strings, &[field(1), int(1)]),
        legacy_call("map_values", &lists, &[field(1)]),
        predicate("less", &[field(0), field(0)]),
        field(2),
    ];
    let plans = readers.map(|reader| {
        Plan::input(0, std::slice::from_ref(&struct_type)).project(&[reader]).bytes(false)
    });
    assert!(plans.iter().all(|plan| accepts(plan, value.clone())));
    fuzz(50_000, Panics::Allowed, move |mutator| {
        let damaged = mutator.damage(&value, &[]);
        accepts(&mutator.select_columns(&plans)[..], damaged)
    });
}
