//! Fuzzes the parsers of JSON documents, JSON paths and regular expressions. A row that a kernel
//! defers to Spark counts as rejected, since these tests have no JVM.

use std::sync::Arc;

use bellows_exec::Host;
use bellows_plan::DataType::{self, Array, Boolean, Double, Int, Map, Struct};
use bellows_plan::proto::expr;
use bellows_plan::{EvalMode, Value};

use super::mutate::Mutator;
use super::{Panics, budget, fuzz, succeeds};
use crate::plans::*;
use crate::run::*;

const TEXT: DataType = DataType::String;

fn text(bytes: &[u8]) -> Expr {
    literal(Value::Bytes(bytes.into()), &TEXT)
}

/// Splits a list of tokens at its spaces.
fn split_tokens(all: &'static str) -> Vec<&'static [u8]> {
    all.split(' ').map(str::as_bytes).collect()
}

/// Picks one of `samples`, and corrupts it with a probability of one in `one_in`.
fn maybe_damaged(
    mutator: &mut Mutator,
    samples: &[&str],
    tokens: &[&[u8]],
    one_in: usize,
) -> Vec<u8> {
    let sample = mutator.select_columns(samples).as_bytes();
    if mutator.below(one_in) == 0 { mutator.damage(sample, tokens) } else { sample.into() }
}

/// Whether the function `name` runs without an error. Its first argument is a column that holds
/// `input`, and its other arguments are `literals`.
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
    let (paths, path_tokens) = (
        ["$.a[1]", "$['b'].c", "$[0].a[0][0]", "$"],
        split_tokens("$ . [ ] ' * [0] .a 99999999999"),
    );
    let tokens =
        split_tokens(r#"{ } [ ] " \ \u \ud800 : , - . e 1 null true 1e999 "a": {"a": [[ é"#);
    let schema = Struct([Array(Double.into()), Map([TEXT, TEXT].into()), Boolean].into());
    let names = [b"a", b"b", b"e"].map(|name| text(name));
    assert!(accepts("from_json", &schema, documents[0].into(), &names));
    assert!(accepts("json_tuple", &Struct([TEXT, TEXT].into()), documents[1].into(), &names[1..]));
    fuzz(100_000, Panics::OnlyInLibraries, move |mutator| {
        let document = maybe_damaged(mutator, &documents, &tokens, 1);
        match mutator.below(5) {
            0 => accepts("from_json", &schema, document, &names),
            1 => accepts("json_array_length", &Int, document, &[]),
            2 => accepts("json_object_keys", &Array(TEXT.into()), document, &[]),
            3 => accepts("json_tuple", &Struct([TEXT, TEXT].into()), document, &names[1..]),
            _ => accepts(
                "get_json_object",
                &TEXT,
                document,
                &[text(&maybe_damaged(mutator, &paths, &path_tokens, 3))],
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
    let tokens =
        split_tokens(r"( ) (?: [ ] [^ - | * + ? {2} {1,999} {99999} . ^ $ \ \b \w \S é (?s) \u");
    let texts = ["ann@example.org", "abab12 ccc", "one, two,three\n", "éà A😀", ""];
    let int = |value: i32| literal(integer(value), &Int);
    fuzz(10_000, Panics::OnlyInLibraries, move |mutator| {
        let pattern = text(&maybe_damaged(mutator, &patterns, &tokens, 1));
        let input = maybe_damaged(mutator, &texts, &[], 2);
        match mutator.below(5) {
            0 => accepts("rlike", &Boolean, input, &[pattern]),
            1 => accepts("regexp_extract", &TEXT, input, &[pattern, int(1)]),
            2 => accepts("regexp_extract_all", &Array(TEXT.into()), input, &[pattern, int(0)]),
            3 => accepts("split", &Array(TEXT.into()), input, &[pattern, int(-1)]),
            _ => {
                let replacement =
                    text(&maybe_damaged(mutator, &["<$0>", "$1"], &split_tokens(r"$ \ 1"), 3));
                accepts("regexp_replace", &TEXT, input, &[pattern, replacement, int(1)])
            }
        }
    });
}
