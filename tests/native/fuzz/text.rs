//! JSON documents and paths, and regular expressions. What a kernel leaves to Spark counts as refused.

use std::sync::Arc;

use bellows_exec::Host;
use bellows_plan::DataType::{self, Array, Boolean, Double, Int, Map, Struct};
use bellows_plan::proto::expr;
use bellows_plan::{EvalMode, Value};

use super::mutate::Dice;
use super::{Panics, budget, fuzz, succeeds};
use crate::plans::*;
use crate::run::*;

const TEXT: DataType = DataType::String;

fn text(bytes: &[u8]) -> Expr {
    literal(Value::Bytes(bytes.into()), &TEXT)
}

fn words(all: &'static str) -> Vec<&'static [u8]> {
    all.split(' ').map(str::as_bytes).collect()
}

fn perhaps_damaged(dice: &mut Dice, samples: &[&str], words: &[&[u8]], one_in: usize) -> Vec<u8> {
    let sample = dice.pick(samples).as_bytes();
    if dice.below(one_in) == 0 { dice.damage(sample, words) } else { sample.into() }
}

/// Calls a function on a column that holds `input`, and on literals.
fn accepts(name: &'static str, result: &DataType, input: Vec<u8>, literals: &[Expr]) -> bool {
    let args = [&[column(0, &TEXT)], literals].concat();
    let mut plan = Plan::input(0, &[TEXT]).project(&[call(name, EvalMode::Legacy, result, &args)]);
    if let Some(expr::Kind::Call(call)) = &mut plan.0[1].exprs.last_mut().unwrap().kind {
        let options = [
            ("java.specification.version", "17"),
            ("spark.sql.legacy.timeParserPolicy", "CORRECTED"),
            ("zone", "0"),
        ];
        call.options = options.map(|(key, value)| (key.into(), value.into())).into();
    }
    let rows = [vec![Value::Bytes(input.into())]];
    succeeds(start(&plan.bytes(false), Host::standalone(Arc::new(Inputs::new(&[&rows]))), budget()))
}

#[test]
fn json() {
    let documents = [
        r#"{"a": [1, -2.5e3, null], "b": {"c": "x\u00e9\ud83d\ude00\n", "d": "é"}, "e": true}"#,
        r#"{"b":{"c":""},"a":[],"a":[0.1],"\u0065":false}"#,
        r#" [{"a": [[[[1]]]]}, "two", 3E-7, 12345678901234567890123] "#,
    ];
    let (paths, steps) =
        (["$.a[1]", "$['b'].c", "$[0].a[0][0]", "$"], words("$ . [ ] ' * [0] .a 99999999999"));
    let tokens = words(r#"{ } [ ] " \ \u \ud800 : , - . e 1 null true 1e999 "a": {"a": [[ é"#);
    let typed = Struct([Array(Double.into()), Map([TEXT, TEXT].into()), Boolean].into());
    let names = [b"a", b"b", b"e"].map(|name| text(name));
    assert!(accepts("from_json", &typed, documents[0].into(), &names));
    assert!(accepts("json_tuple", &Struct([TEXT, TEXT].into()), documents[1].into(), &names[1..]));
    fuzz(100_000, Panics::OnlyInLibraries, move |dice| {
        let document = perhaps_damaged(dice, &documents, &tokens, 1);
        match dice.below(5) {
            0 => accepts("from_json", &typed, document, &names),
            1 => accepts("json_array_length", &Int, document, &[]),
            2 => accepts("json_object_keys", &Array(TEXT.into()), document, &[]),
            3 => accepts("json_tuple", &Struct([TEXT, TEXT].into()), document, &names[1..]),
            _ => accepts(
                "get_json_object",
                &TEXT,
                document,
                &[text(&perhaps_damaged(dice, &paths, &steps, 3))],
            ),
        }
    });
}

#[test]
fn regular_expressions() {
    let patterns = [
        r"^(\w+)@([a-z.-]+)$",
        r"(?i)\b(?:ab|c{2,3}?)+\d*",
        r"([^,]*),\s?(.+)",
        r"(é|\x41)[\u00e0-\u00ff]?",
    ];
    let tokens = words(r"( ) (?: [ ] [^ - | * + ? {2} {1,999} {99999} . ^ $ \ \b \w \S é (?s) \u");
    let texts = ["ann@example.org", "abab12 ccc", "one, two,three\n", "éà A😀", ""];
    let int = |value: i32| literal(integer(value), &Int);
    fuzz(10_000, Panics::OnlyInLibraries, move |dice| {
        let pattern = text(&perhaps_damaged(dice, &patterns, &tokens, 1));
        let input = perhaps_damaged(dice, &texts, &[], 2);
        match dice.below(5) {
            0 => accepts("rlike", &Boolean, input, &[pattern]),
            1 => accepts("regexp_extract", &TEXT, input, &[pattern, int(1)]),
            2 => accepts("regexp_extract_all", &Array(TEXT.into()), input, &[pattern, int(0)]),
            3 => accepts("split", &Array(TEXT.into()), input, &[pattern, int(-1)]),
            _ => {
                let replacement =
                    text(&perhaps_damaged(dice, &["<$0>", "$1"], &words(r"$ \ 1"), 3));
                accepts("regexp_replace", &TEXT, input, &[pattern, replacement, int(1)])
            }
        }
    });
}
