//! Compares JIT-compiled loops with the evaluator on random expressions. Both must return the same
//! rows and the same error.

use std::cell::Cell;

use bellows_plan::DataType::{self, Boolean, Byte, Double, Int, Long};
use bellows_plan::{EvalMode, Metric, Value};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::{LazyJust, Union};

use crate::plans::*;
use crate::run::*;

/// The types of the input columns. Generated expressions use only these types.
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

fn types_where(accepts: fn(&DataType) -> bool) -> impl Strategy<Value = DataType> {
    select(types().into_iter().filter(accepts).collect::<Vec<_>>())
}

fn modes() -> impl Strategy<Value = EvalMode> {
    select(vec![EvalMode::Legacy, EvalMode::Ansi, EvalMode::Try])
}

/// Generates expressions of a type, with about `depth` levels of calls at most. The strategy is
/// built lazily, or it would be as large as the set of all possible trees.
pub fn exprs(data_type: &DataType, depth: u32) -> BoxedStrategy<Expr> {
    let data_type = data_type.clone();
    LazyJust::new(|| ()).prop_flat_map(move |()| root_choices(&data_type, depth)).boxed()
}

fn literals(data_type: &DataType) -> BoxedStrategy<Expr> {
    let literal_type = data_type.clone();
    values(data_type, 5, 3).prop_map(move |value| literal(value, &literal_type)).boxed()
}

/// The choices for the root of an expression of type `result`. A choice that is listed several
/// times is picked more often.
fn root_choices(result: &DataType, depth: u32) -> Union<BoxedStrategy<Expr>> {
    let input_column =
        Just(column(types().iter().position(|data_type| data_type == result).unwrap(), result))
            .boxed();
    let Some(depth) = depth.checked_sub(1) else {
        return Union::new([input_column.clone(), input_column, literals(result)]);
    };
    let calls = |names: &[&'static str], args: BoxedStrategy<Vec<Expr>>| {
        let result = result.clone();
        (select(names.to_vec()), modes(), args)
            .prop_map(move |(name, mode, args)| call(name, mode, &result, &args))
            .boxed()
    };
    let (same_type, condition) = (exprs(result, depth), exprs(&Boolean, depth));
    let one_arg = |accepts| {
        types_where(accepts).prop_flat_map(move |data_type| vec![exprs(&data_type, depth)]).boxed()
    };
    let mut choices = vec![
        input_column,
        calls(&["case_when"], vec![condition.clone(), same_type.clone()].boxed()),
        calls(
            &["case_when"],
            vec![
                condition.clone(),
                same_type.clone(),
                condition.clone(),
                same_type.clone(),
                same_type.clone(),
            ]
            .boxed(),
        ),
        calls(&["coalesce"], vec![same_type.clone(); 2].boxed()),
    ];
    let arithmetic = ["add", "subtract", "multiply"];
    match result {
        Boolean => {
            let comparisons = ["equal", "less", "less_or_equal", "greater", "greater_or_equal"];
            let pairs = types_where(|_| true)
                .prop_flat_map(move |data_type| vec![exprs(&data_type, depth); 2]);
            let lists = types_where(|_| true).prop_flat_map(move |data_type| {
                vec![exprs(&data_type, depth), literals(&data_type), literals(&data_type)]
            });
            let divisible = (exprs(&Long, depth), select(vec![1, 2, 3, 6, 8, 25, 50, i64::MAX]));
            choices.extend(std::iter::repeat_n(calls(&comparisons, pairs.boxed()), 3));
            choices.extend([
                calls(&["and", "or"], vec![condition.clone(); 2].boxed()),
                calls(&["not"], vec![condition].boxed()),
                calls(&["is_null", "is_not_null"], one_arg(|_| true)),
                calls(&["in"], lists.boxed()),
                divisible
                    .prop_map(|(value, divisor)| {
                        predicate("equal", &[ansi("remainder", &[value, long(divisor)]), long(0)])
                    })
                    .boxed(),
            ]);
        }
        DataType::String => {}
        DataType::Decimal { .. } => {
            let operand = types_where(|data_type| data_type.as_decimal().is_some())
                .prop_flat_map(move |data_type| exprs(&data_type, depth));
            choices.extend(std::iter::repeat_n(
                calls(&arithmetic, vec![operand.boxed(); 2].boxed()),
                3,
            ));
            choices.extend([
                calls(&["cast"], one_arg(|data_type| data_type.integer_range().is_some())),
                calls(&["negate", "abs"], vec![same_type].boxed()),
            ]);
        }
        _ => {
            let division = if *result == Double { "divide" } else { "remainder" };
            choices.extend(std::iter::repeat_n(
                calls(&arithmetic, vec![same_type.clone(); 2].boxed()),
                2,
            ));
            choices.extend([
                calls(&[division], vec![same_type.clone(); 2].boxed()),
                calls(
                    &[if *result == Long { "integral_divide" } else { division }],
                    vec![same_type.clone(), literals(result)].boxed(),
                ),
                calls(&["cast"], one_arg(is_number)),
                calls(&["negate", "abs"], vec![same_type].boxed()),
            ]);
        }
    }
    Union::new(choices)
}

pub fn any_expr(depth: u32) -> impl Strategy<Value = Expr> {
    types_where(|_| true).prop_flat_map(move |data_type| exprs(&data_type, depth))
}

/// Generates aggregate function calls, each with the buffer types that suit its argument.
pub fn functions() -> impl Strategy<Value = Function> {
    let function = |(arg, name, mode): (Expr, &'static str, EvalMode)| {
        let sum_type = match arg.0 {
            DataType::Decimal { precision, scale } => decimal(38.min(precision + 10), scale),
            Double => Double,
            _ => Long,
        };
        let (name, buffer) = match (name, &arg.0) {
            ("min" | "max", arg_type) => (name, vec![arg_type.clone()]),
            (_, arg_type) if !is_number(arg_type) => ("count", vec![Long]),
            ("moments", Double) => (name, vec![Double; 3]),
            ("avg", arg_type) => {
                (name, vec![if arg_type.is_integral() { Double } else { sum_type }, Long])
            }
            (_, arg_type)
                if arg_type.as_decimal().is_some()
                    || (arg_type.is_integral() && mode == EvalMode::Try) =>
            {
                ("sum", vec![sum_type, Boolean])
            }
            _ => ("sum", vec![sum_type]),
        };
        Function { name, args: vec![arg], mode, buffer }
    };
    (any_expr(2), select(vec!["sum", "sum", "avg", "moments", "min", "max"]), modes())
        .prop_map(function)
}

fn filtered_inputs() -> impl Strategy<Value = Plan> {
    prop::collection::vec(exprs(&Boolean, 2), 0..3)
        .prop_map(|filters| Plan::input(0, &types()).filter(&filters))
}

/// Asserts that the JIT and the evaluator agree on each plan. `compare_messages` says whether their
/// errors must have the same text too.
///
/// To show that the cases are useful, over a third of them must run compiled code, and some must
/// fail.
fn assert_jit_matches_evaluator(
    cases: u32,
    plans: impl Strategy<Value = Plan>,
    compare_messages: bool,
) {
    let (compiled, failed) = (Cell::new(0), Cell::new(0));
    check_property(cases, (plans, tables(&types(), 200)), |(plan, rows)| {
        prop_assert_eq!(bellows_exec::validate(&plan.bytes(true)).refusal, None);
        let (evaluator, jit) = (run(&plan, false, &[&rows]), run(&plan, true, &[&rows]));
        prop_assert_eq!(evaluator.metric(Metric::CompiledRows), 0);
        prop_assert_eq!(&jit.rows, &evaluator.rows);
        let error = |outcome: &Outcome| {
            outcome.error.as_ref().map(|error| compare_messages.then(|| error.to_string()))
        };
        prop_assert_eq!(error(&jit), error(&evaluator));
        if jit.error.is_none() {
            prop_assert_eq!(
                jit.operator_metric(1, Metric::OutputRows),
                evaluator.operator_metric(1, Metric::OutputRows)
            );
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
    let plans = (filtered_inputs(), prop::collection::vec(any_expr(3), 1..4));
    assert_jit_matches_evaluator(
        3000,
        plans.prop_map(|(plan, outputs)| plan.project(&outputs)),
        true,
    );
}

/// Error messages are not compared here. If two sums overflow in one batch, the evaluator reports
/// the first sum that overflows, but a compiled loop reports the first row that does.
#[test]
fn aggregates() {
    let plans = (
        filtered_inputs(),
        prop::collection::vec(any_expr(0), 0..3),
        prop::collection::vec(functions(), 1..4),
    );
    assert_jit_matches_evaluator(
        3000,
        plans.prop_map(|(plan, keys, functions)| plan.aggregate(&keys, &functions, false)),
        false,
    );
}

#[test]
fn plans_that_differ_only_in_literals_are_compiled_once() {
    let rows: Vec<Row> = (0..100).map(|id| vec![integer(id)]).collect();
    let compilations = |bound: i64| {
        let remainder = ansi("remainder", &[column(0, &Long), long(7919)]);
        let plan = Plan::input(0, &[Long]).filter(&[predicate("less", &[remainder, long(bound)])]);
        let outcome = run(&plan, true, &[&rows]);
        assert_eq!((outcome.rows.len() as i64, outcome.metric(Metric::CompiledRows)), (bound, 100));
        outcome.metric(Metric::Compilations)
    };
    assert_eq!([10, 10, 20].map(compilations), [1, 0, 0]);
}

#[test]
fn a_row_past_the_limit_does_not_throw() {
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
