//! Compiled loops against the evaluator, on random expressions: the same rows, and the same error.

use std::cell::Cell;

use bellows_plan::DataType::{self, Boolean, Byte, Double, Int, Long};
use bellows_plan::{EvalMode, Metric, Value};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::{LazyJust, Union};

use crate::plans::*;
use crate::run::*;

pub fn types() -> Vec<DataType> {
    vec![
        Boolean,
        Byte,
        Int,
        Long,
        Double,
        decimal(7, 2),
        decimal(18, 4),
        decimal(38, 6),
        DataType::String,
    ]
}

fn is_number(data_type: &DataType) -> bool {
    !matches!(data_type, Boolean | DataType::String)
}

fn any_of(wanted: fn(&DataType) -> bool) -> impl Strategy<Value = DataType> {
    select(types().into_iter().filter(wanted).collect::<Vec<_>>())
}

fn modes() -> impl Strategy<Value = EvalMode> {
    select(vec![EvalMode::Legacy, EvalMode::Ansi, EvalMode::Try])
}

/// Built on demand, or the strategies would be as large as all possible trees.
pub fn exprs(data_type: &DataType, depth: u32) -> BoxedStrategy<Expr> {
    let data_type = data_type.clone();
    LazyJust::new(|| ()).prop_flat_map(move |()| forms(&data_type, depth)).boxed()
}

fn literals(data_type: &DataType) -> BoxedStrategy<Expr> {
    let own = data_type.clone();
    values(data_type, 5, 3).prop_map(move |value| literal(value, &own)).boxed()
}

fn forms(result: &DataType, depth: u32) -> Union<BoxedStrategy<Expr>> {
    let own = Just(column(types().iter().position(|each| each == result).unwrap(), result)).boxed();
    let Some(depth) = depth.checked_sub(1) else {
        return Union::new([own.clone(), own, literals(result)]);
    };
    let of = |names: &[&'static str], args: BoxedStrategy<Vec<Expr>>| {
        let result = result.clone();
        (select(names.to_vec()), modes(), args)
            .prop_map(move |(name, mode, args)| call(name, mode, &result, &args))
            .boxed()
    };
    let (same, truth) = (exprs(result, depth), exprs(&Boolean, depth));
    let one = |wanted| any_of(wanted).prop_flat_map(move |each| vec![exprs(&each, depth)]).boxed();
    let mut forms = vec![
        own,
        of(&["case_when"], vec![truth.clone(), same.clone()].boxed()),
        of(
            &["case_when"],
            vec![truth.clone(), same.clone(), truth.clone(), same.clone(), same.clone()].boxed(),
        ),
        of(&["coalesce"], vec![same.clone(); 2].boxed()),
    ];
    let ring = ["add", "subtract", "multiply"];
    match result {
        Boolean => {
            let orders = ["equal", "less", "less_or_equal", "greater", "greater_or_equal"];
            let pairs = any_of(|_| true).prop_flat_map(move |each| vec![exprs(&each, depth); 2]);
            let lists = any_of(|_| true).prop_flat_map(move |each| {
                vec![exprs(&each, depth), literals(&each), literals(&each)]
            });
            let divisible = (exprs(&Long, depth), select(vec![1, 2, 3, 6, 8, 25, 50, i64::MAX]));
            forms.extend(std::iter::repeat_n(of(&orders, pairs.boxed()), 3));
            forms.extend([
                of(&["and", "or"], vec![truth.clone(); 2].boxed()),
                of(&["not"], vec![truth].boxed()),
                of(&["is_null", "is_not_null"], one(|_| true)),
                of(&["in"], lists.boxed()),
                divisible
                    .prop_map(|(value, by)| {
                        test("equal", &[ansi("remainder", &[value, long(by)]), long(0)])
                    })
                    .boxed(),
            ]);
        }
        DataType::String => {}
        DataType::Decimal { .. } => {
            let operand = any_of(|each| each.as_decimal().is_some())
                .prop_flat_map(move |each| exprs(&each, depth));
            forms.extend(std::iter::repeat_n(of(&ring, vec![operand.boxed(); 2].boxed()), 3));
            forms.extend([
                of(&["cast"], one(|each| each.integer_range().is_some())),
                of(&["negate", "abs"], vec![same].boxed()),
            ]);
        }
        _ => {
            let division = if *result == Double { "divide" } else { "remainder" };
            forms.extend(std::iter::repeat_n(of(&ring, vec![same.clone(); 2].boxed()), 2));
            forms.extend([
                of(&[division], vec![same.clone(); 2].boxed()),
                of(
                    &[if *result == Long { "integral_divide" } else { division }],
                    vec![same.clone(), literals(result)].boxed(),
                ),
                of(&["cast"], one(is_number)),
                of(&["negate", "abs"], vec![same].boxed()),
            ]);
        }
    }
    Union::new(forms)
}

pub fn any_expr(depth: u32) -> impl Strategy<Value = Expr> {
    any_of(|_| true).prop_flat_map(move |each| exprs(&each, depth))
}

pub fn functions() -> impl Strategy<Value = Function> {
    let function = |(arg, name, mode): (Expr, &'static str, EvalMode)| {
        let total = match arg.0 {
            DataType::Decimal { precision, scale } => decimal(38.min(precision + 10), scale),
            Double => Double,
            _ => Long,
        };
        let (name, buffer) = match (name, &arg.0) {
            ("min" | "max", own) => (name, vec![own.clone()]),
            (_, own) if !is_number(own) => ("count", vec![Long]),
            ("moments", Double) => (name, vec![Double; 3]),
            ("avg", own) => (name, vec![if own.is_integral() { Double } else { total }, Long]),
            (_, own)
                if own.as_decimal().is_some() || (own.is_integral() && mode == EvalMode::Try) =>
            {
                ("sum", vec![total, Boolean])
            }
            _ => ("sum", vec![total]),
        };
        Function { name, args: vec![arg], mode, buffer }
    };
    (any_expr(2), select(vec!["sum", "sum", "avg", "moments", "min", "max"]), modes())
        .prop_map(function)
}

fn filtered() -> impl Strategy<Value = Plan> {
    prop::collection::vec(exprs(&Boolean, 2), 0..3)
        .prop_map(|filters| Plan::input(0, &types()).filter(&filters))
}

/// Also demands that most plans did run compiled, and that some failed.
fn agree(cases: u32, plans: impl Strategy<Value = Plan>, has_one_first_error: bool) {
    let (compiled, failed) = (Cell::new(0), Cell::new(0));
    check(cases, (plans, tables(&types(), 200)), |(plan, rows)| {
        prop_assert_eq!(bellows_exec::validate(&plan.bytes(true)).refusal, None);
        let (evaluator, jit) = (run(&plan, false, &[&rows]), run(&plan, true, &[&rows]));
        prop_assert_eq!(evaluator.metric(Metric::CompiledRows), 0);
        prop_assert_eq!(&jit.rows, &evaluator.rows);
        let error = |outcome: &Outcome| {
            outcome.error.as_ref().map(|error| has_one_first_error.then(|| error.to_string()))
        };
        prop_assert_eq!(error(&jit), error(&evaluator));
        if jit.error.is_none() {
            prop_assert_eq!(jit.of(1, Metric::OutputRows), evaluator.of(1, Metric::OutputRows));
        }
        compiled.set(compiled.get() + u32::from(jit.metric(Metric::CompiledRows) > 0));
        failed.set(failed.get() + u32::from(jit.error.is_some()));
        Ok(())
    });
    assert!(
        compiled.get() > cases / 3 && failed.get() > cases / 50,
        "{compiled:?} compiled, {failed:?} failed"
    );
}

#[test]
fn projections() {
    let plans = (filtered(), prop::collection::vec(any_expr(3), 1..4));
    agree(3000, plans.prop_map(|(plan, outputs)| plan.project(&outputs)), true);
}

/// Of two sums that overflow in one batch, the evaluator meets the first sum's and a loop the first row's.
#[test]
fn aggregates() {
    let plans = (
        filtered(),
        prop::collection::vec(any_expr(0), 0..3),
        prop::collection::vec(functions(), 1..4),
    );
    agree(
        3000,
        plans.prop_map(|(plan, keys, functions)| plan.aggregate(&keys, &functions, false)),
        false,
    );
}

#[test]
fn a_shape_is_compiled_once_whatever_its_literals() {
    let rows: Vec<Row> = (0..100).map(|id| vec![integer(id)]).collect();
    let compilations = |bound: i64| {
        let remainder = ansi("remainder", &[column(0, &Long), long(7919)]);
        let plan = Plan::input(0, &[Long]).filter(&[test("less", &[remainder, long(bound)])]);
        let outcome = run(&plan, true, &[&rows]);
        assert_eq!((outcome.rows.len() as i64, outcome.metric(Metric::CompiledRows)), (bound, 100));
        outcome.metric(Metric::Compilations)
    };
    assert_eq!([10, 10, 20].map(compilations), [1, 0, 0]);
}

#[test]
fn a_row_past_the_limit_does_not_raise() {
    let rows = [6, 3, 0].map(|divisor| vec![integer(divisor)]);
    let plan =
        Plan::input(0, &[Long]).project(&[ansi("integral_divide", &[long(6), column(0, &Long)])]);
    assert_eq!(
        run(&plan.clone().limit(2), true, &[&rows]).rows(),
        [[integer(1)], [Value::Integer(2)]]
    );
    let error = run(&plan.limit(3), true, &[&rows]).error.unwrap();
    assert_eq!(error.to_string(), "integral_divide(6: bigint, 0: bigint) has no result");
}
