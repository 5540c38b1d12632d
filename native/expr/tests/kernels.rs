//! Checks single function calls against the values that Spark 4.2 returns on Java 17.

use bellows_expr::{Evaluator, Program};
use bellows_plan::DataType::{self, Binary, Boolean, Date, Double, Float, Int, Long};
use bellows_plan::EvalMode::{self, Ansi, Legacy, Try};
use bellows_plan::{Call, Expr, ExprKind, Value};
use bellows_vector::{Batch, from_values, value_at};

type TypedValue = (DataType, Value);

#[derive(Debug, PartialEq)]
enum Outcome {
    Declined,
    Throws,
    Returns(Value),
}

const NULL: Outcome = Outcome::Returns(Value::Null);

/// Calls a function with one argument as a column and the others as literals. The column is the
/// first argument, or the second where the first is a seed or a Bloom filter.
fn call(name: &str, args: &[TypedValue], result: &DataType, mode: EvalMode) -> Outcome {
    let column = usize::from(name.contains("hash") || name == "might_contain");
    let options = [
        ("escape", "\\"),
        ("java.specification.version", "17"),
        ("icu", "true"),
        ("spark.sql.legacy.allowNegativeScaleOfDecimal", "false"),
        ("spark.sql.legacy.timeParserPolicy", "CORRECTED"),
        ("user.language", "en"),
    ];
    let mut exprs: Vec<Expr> = (args.iter().cloned())
        .map(|(data_type, value)| Expr { data_type, kind: ExprKind::Literal(value) })
        .collect();
    exprs[column].kind = ExprKind::Column(0);
    let options = options.map(|(name, value)| (name.into(), value.into())).into();
    let call = Call { mode, options, ..Call::new(name, &(0..args.len()).collect::<Vec<_>>()) };
    exprs.push(Expr { data_type: result.clone(), kind: ExprKind::Call(call) });

    let (data_type, value) = args[column].clone();
    let batch =
        Batch { columns: vec![from_values(&[value, Value::Null], data_type.physical())], rows: 2 };
    let mut program = Program::new(&[data_type]);
    let Ok(nodes) = program.bind(0, &exprs, &[0]) else { return Outcome::Declined };
    let mut evaluator = Evaluator::new(&program, &batch);
    let array = evaluator.columns(&nodes[args.len()..]).remove(0);
    match evaluator.into_failure() {
        Some(_) => Outcome::Throws,
        None => Outcome::Returns(value_at(&array, result.physical(), 0)),
    }
}

#[track_caller]
fn check(name: &str, args: &[TypedValue], (result, expected): TypedValue) {
    assert_eq!(call(name, args, &result, Legacy), Outcome::Returns(expected), "{name}{args:?}");
}

fn int(value: i32) -> TypedValue {
    (Int, Value::Integer(value.into()))
}

fn long(value: i64) -> TypedValue {
    (Long, Value::Integer(value.into()))
}

fn date(days: i32) -> TypedValue {
    (Date, int(days).1)
}

fn double(value: f64) -> TypedValue {
    (Double, Value::Floating(value))
}

fn decimal(unscaled: i128, precision: u8, scale: u8) -> TypedValue {
    (DataType::Decimal { precision, scale }, Value::Integer(unscaled))
}

fn text(bytes: impl AsRef<[u8]>) -> TypedValue {
    (DataType::String, Value::Bytes(bytes.as_ref().into()))
}

fn boolean(value: bool) -> TypedValue {
    (Boolean, Value::Boolean(value))
}

#[test]
fn hashes() {
    check("murmur3_hash", &[int(42), int(1)], int(-559_580_957));
    check("murmur3_hash", &[int(42), long(1)], int(-1_712_319_331));
    check("murmur3_hash", &[int(42), text("Spark"), int(123), int(2)], int(-1_321_691_492));
    check("murmur3_hash", &[int(42), (Int, Value::Null)], int(42));
    check("xxhash64", &[long(42), int(1)], long(-6_698_625_589_789_238_999));
    check("xxhash64", &[long(42), long(1)], long(-7_001_672_635_703_045_582));
    check(
        "xxhash64",
        &[long(42), text("Spark"), int(123), int(2)],
        long(5_602_566_077_635_097_486),
    );
}

#[test]
fn a_damaged_bloom_filter_is_declined() {
    // The fields are the version, the number of hash functions, a seed (in version 2 only), the
    // number of 64-bit words, and then two fields for each word.
    let filter = |fields: &[i32]| {
        (Binary, Value::Bytes(fields.iter().flat_map(|field| field.to_be_bytes()).collect()))
    };
    check("might_contain", &[filter(&[1, 3, 1, -1, -1]), long(7)], boolean(true));
    check("might_contain", &[filter(&[2, 3, 0, 1, 0, 0]), long(7)], boolean(false));
    for fields in [&[][..], &[3, 3, 1, 0, 0], &[1, 3, 0], &[1, 3, -1], &[2, 3, 0, 2, 0, 0]] {
        assert_eq!(
            call("might_contain", &[filter(fields), long(7)], &Boolean, Legacy),
            Outcome::Declined
        );
    }
}

#[test]
fn doubles_print_as_on_java_17() {
    for (value, printed) in [
        (-0.0, "-0.0"),
        (0.001, "0.001"),
        (0.0001, "1.0E-4"),
        (9_999_999.0, "9999999.0"),
        (1e7, "1.0E7"),
    ] {
        check("cast", &[double(value)], text(printed));
    }
    // These rows are deferred, and with no callback a deferred row throws. `floats.sql` compares
    // the digits that Spark gives them.
    for value in [2e23, 1e23, 2.82879384806159e17, 5e-324, f64::MAX] {
        assert_eq!(call("cast", &[double(value)], &DataType::String, Ansi), Outcome::Throws);
    }
    check("cast", &[(Float, Value::Floating(0.1f32.into()))], text("0.1"));
}

#[test]
fn doubles_round_by_their_digits() {
    check("round", &[double(1.005), int(2)], double(1.01));
    check("round", &[double(-0.4), int(0)], double(0.0));
    check("bround", &[double(2.5), int(0)], double(2.0));
    check("round", &[double(1250.0), int(-2)], double(1300.0));
    check("cast", &[double(-1.005)], decimal(-101, 5, 2));
    let small = decimal(0, 3, 2).0;
    assert_eq!(call("cast", &[double(9.995)], &small, Ansi), Outcome::Throws);
    assert_eq!(call("cast", &[double(f64::NAN)], &small, Ansi), NULL);
}

#[test]
fn exact_numbers_round() {
    check("round", &[decimal(-995, 3, 2), int(1)], decimal(-100, 3, 1));
    check("bround", &[int(250), int(-2)], int(200));
    check("floor", &[decimal(-101, 3, 2)], decimal(-2, 2, 0));
    check("ceil", &[decimal(101, 3, 2), int(-2)], decimal(100, 3, 0));
    check("round", &[int(i32::MAX), int(-1)], int(-2_147_483_646));
    assert_eq!(call("round", &[int(i32::MAX), int(-1)], &Int, Ansi), Outcome::Throws);
}

#[test]
fn strings_count_characters_by_their_first_bytes() {
    check("length", &[text(b"\xe4ab\x80")], int(2));
    check("substring", &[text("añb, and a long tail"), int(2), int(2)], text("ñb"));
    check(
        "substring",
        &[text("a string that is long"), int(3), int(99)],
        text("string that is long"),
    );
    check("substring", &[text("abc"), int(-5), int(3)], text("a"));
    check("trim", &[text("ñxaxñ"), text("xñ")], text("a"));
    check("lpad", &[text("a"), int(4), text("ñb")], text("ñbña"));
    check("upper", &[text("straße")], text("STRASSE"));
    check("lower", &[text("ΟΔΟΣ")], text("οδος"));
}

#[test]
fn like() {
    for (value, pattern, matches) in [
        ("añb".as_bytes(), "a_b", true),
        (b"a\nb", "a%", true),
        (b"ab", "ab%b", false),
        (b"xaabc", "%a_c%", true),
        (b"a%", "a\\%", true),
        (b"\xed\xa0\x80", "_", true),
    ] {
        check("like", &[text(value), text(pattern)], boolean(matches));
    }
    assert_eq!(call("like", &[text("a"), text("\\a")], &Boolean, Ansi), Outcome::Declined);
}

#[test]
fn casts_from_strings_depend_on_the_mode() {
    check("cast", &[text(" -1.9\t")], int(-1));
    assert_eq!(call("cast", &[text("1.9")], &Int, Ansi), Outcome::Throws);
    assert_eq!(call("cast", &[text("1.9")], &Int, Try), NULL);
    check("cast", &[text("١.٥e-2")], decimal(2, 4, 2));
    check("cast", &[text("1970-1-2T nonsense")], date(1));
    assert_eq!(call("cast", &[text("1900-02-29")], &Date, Legacy), NULL);
}

#[test]
fn dates() {
    check("cast", &[date(i32::MAX)], text("+5881580-07-11"));
    check("date_add", &[date(i32::MAX), int(1)], date(i32::MIN));
    check("add_months", &[date(30), int(1)], date(58));
    check("day_of_week", &[date(-1)], int(4));
}
