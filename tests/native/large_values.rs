//! Tests that expressions with large values are evaluated in bounded memory.
//!
//! When the evaluator exceeds its allowance, it retries with half the rows and postpones the rest.
//! That must not change any result.

use std::cell::Cell;
use std::sync::Arc;

use bellows_exec::{Host, HostError};
use bellows_memory::FixedBudget;
use bellows_plan::DataType::{self, Array, Binary, Boolean, Int, Long};
use bellows_plan::{EvalMode, JoinKind, Metric, Value};
use bellows_vector::{Batch, from_values};
use proptest::prelude::*;
use proptest::sample::select;

use crate::allocations::with_peak_mib;
use crate::jit::{any_expr, exprs, functions, types};
use crate::plans::*;
use crate::run::*;

fn int(value: i32) -> Expr {
    literal(integer(value), &Int)
}

fn text(value: &str) -> Expr {
    literal(Value::Bytes(value.as_bytes().into()), &DataType::String)
}

fn legacy(name: &'static str, result: &DataType, args: &[Expr]) -> Expr {
    call(name, EvalMode::Legacy, result, args)
}

fn length(string: Expr) -> Expr {
    legacy("octet_length", &Int, &[string])
}

/// Generates expressions that return strings of up to about 30 KB. An allowance of 16 KiB fits few
/// such strings, or none.
fn large_strings() -> impl Strategy<Value = Expr> {
    (exprs(&Boolean, 1), exprs(&DataType::String, 1), select(vec![30, 200, 1000])).prop_map(
        |(is_large, value, times)| {
            let times = legacy("case_when", &Int, &[is_large, int(times), int(2)]);
            legacy("repeat", &DataType::String, &[value, times])
        },
    )
}

fn predicates() -> impl Strategy<Value = Expr> {
    prop_oneof![
        exprs(&Boolean, 2),
        large_strings().prop_map(|value| predicate("greater", &[length(value), int(10)]))
    ]
}

fn plans() -> impl Strategy<Value = Plan> {
    use prop::collection::vec;
    let input =
        || vec(predicates(), 0..3).prop_map(|filters| Plan::input(0, &types()).filter(&filters));
    let outputs =
        || vec(prop_oneof![any_expr(2), large_strings(), large_strings().prop_map(length)], 1..4);
    let projections = vec((large_strings(), exprs(&Long, 2)).prop_map(|(a, b)| vec![a, b]), 1..4);
    let kinds =
        select(vec![JoinKind::Inner, JoinKind::LeftOuter, JoinKind::LeftSemi, JoinKind::LeftAnti]);
    prop_oneof![
        (input(), outputs()).prop_map(|(plan, outputs)| plan.project(&outputs)),
        (input(), projections).prop_map(|(plan, projections)| plan.expand(&projections, true)),
        (input(), large_strings(), vec(functions(), 1..3)).prop_map(
            |(plan, value, mut functions)| {
                functions.push(Function::new("max", value.clone(), &[DataType::String]));
                plan.aggregate(&[length(value)], &functions, false)
            }
        ),
        (input(), kinds, predicates()).prop_map(|(plan, kind, condition)| {
            plan.join(Plan::input(1, &types()), kind, false, &[0], Some(&condition))
        }),
    ]
}

/// A budget that grants every reservation, but has only 1 KiB of working memory. That is about a
/// two-thousandth of the usual amount, and the evaluator's allowance shrinks in proportion.
struct TinyWorkingMemory(FixedBudget);

impl bellows_memory::Budget for TinyWorkingMemory {
    fn acquire(&self, bytes: usize) -> bool {
        self.0.acquire(bytes)
    }

    fn release(&self, bytes: usize) {
        self.0.release(bytes)
    }

    fn overdraw(&self, _: usize) -> bool {
        false
    }

    fn repay(&self, _: usize) {}

    fn working_bytes(&self) -> usize {
        1 << 10
    }
}

#[test]
fn splitting_a_batch_changes_no_row_error_or_row_count() {
    let failed = Cell::new(0);
    check_property(1500, (plans(), tables(&types(), 100), any::<bool>()), |(plan, rows, jit)| {
        let inputs = [&rows[..], &rows[..rows.len().min(9)]];
        let budget = Arc::new(TinyWorkingMemory(FixedBudget::new(usize::MAX)));
        let (unlimited, limited) =
            (run(&plan, jit, &inputs), run_with_budget(&plan.bytes(jit), &inputs, budget.clone()));
        prop_assert_eq!(&limited.rows, &unlimited.rows);
        // If two sums overflow, which one fails first depends on where the batch is split. So the
        // messages of those errors are not compared.
        let error = |outcome: &Outcome| {
            outcome
                .error
                .as_ref()
                .map(|error| (!error.to_string().contains("a sum")).then(|| error.to_string()))
        };
        prop_assert_eq!(limited.error.is_some(), unlimited.error.is_some());
        if let (Some(Some(actual)), Some(Some(expected))) = (error(&limited), error(&unlimited)) {
            prop_assert_eq!(actual, expected);
        }
        if unlimited.error.is_none() {
            prop_assert_eq!(
                limited.metric(Metric::OutputRows),
                unlimited.metric(Metric::OutputRows)
            );
        }
        prop_assert_eq!(budget.0.used(), 0);
        failed.set(failed.get() + u32::from(unlimited.error.is_some()));
        Ok(())
    });
    assert!((30..750).contains(&failed.get()), "{failed:?} failed");
}

/// An input that returns all the given `INT` values in a single batch.
struct OneBatch(std::sync::Mutex<Option<Vec<Value>>>);

impl bellows_exec::Inputs for OneBatch {
    fn next_input(&self, _: usize, _: &[DataType]) -> Result<Option<Batch>, HostError> {
        let values = self.0.lock().unwrap().take();
        Ok(values.map(|values| Batch {
            rows: values.len(),
            columns: vec![from_values(&values, Int.physical())],
        }))
    }
}

/// Runs `plan` on one batch of `numbers`, and sums `value` over its output. Returns the outcome and
/// the peak memory in MiB.
fn sum_with_peak_mib(
    numbers: impl Iterator<Item = i32>,
    plan: Plan,
    value: Expr,
    budget: usize,
) -> (Outcome, usize) {
    let host = Host::standalone(Arc::new(OneBatch(Some(numbers.map(integer).collect()).into())));
    let plan = plan.aggregate(&[], &[Function::new("sum", value, &[Long])], false);
    with_peak_mib(|| run_to_end(start(&plan.bytes(true), host, Arc::new(FixedBudget::new(budget)))))
}

#[track_caller]
fn assert_bounded(numbers: impl Iterator<Item = i32>, plan: Plan, value: Expr, sum: i64) {
    let (outcome, peak) = sum_with_peak_mib(numbers, plan, value, usize::MAX);
    assert_eq!(outcome.rows(), [[integer(sum)]]);
    assert!(peak < 80, "{peak} MiB");
}

fn input() -> Plan {
    Plan::input(0, &[Int])
}

/// A string of as many spaces as the first column says.
fn spaces() -> Expr {
    legacy("space", &DataType::String, &[column(0, &Int)])
}

#[test]
fn memory_is_bounded_when_values_grow_late_in_a_batch() {
    let sizes = (0..4096).map(|row| if row < 2048 { 1 } else { 200_000 });
    assert_bounded(sizes, input(), length(spaces()), 2048 * 200_001);
}

#[test]
fn nested_calls_on_one_huge_row_free_each_intermediate_value() {
    let step = |value, step: i32| {
        legacy("replace", &DataType::String, &[value, text(&format!("q{step}")), text("z")])
    };
    assert_bounded([8 << 20].into_iter(), input(), length((0..100).fold(spaces(), step)), 8 << 20);
}

#[test]
fn short_circuiting_avoids_building_a_huge_value() {
    let is_small = predicate("less", &[column(0, &Int), int(100)]);
    let both = predicate("and", &[is_small, predicate("greater", &[length(spaces()), int(3)])]);
    let sizes = (0..4096).map(|row| if row % 100 == 99 { 200 << 20 } else { 9 });
    assert_bounded(sizes, input(), legacy("cast", &Int, &[both]), 4096 - 40);
}

#[test]
fn a_running_collect_list_holds_few_rows_at_once() {
    let list = Function::new("collect_list", legacy("cast", &Long, &[column(0, &Int)]), &[Binary]);
    let plan = input().window(&[], 0, &[(list, [Bound::Unbounded, Bound::Rows(0)])]);
    let list = legacy("only_field", &Array(Long.into()), &[column(1, &Binary)]);
    assert_bounded(0..4096, plan, legacy("size", &Int, &[list]), 4096 * 4097 / 2);
}

#[test]
fn one_row_that_is_far_too_large_gives_a_clear_error() {
    let (outcome, peak) =
        sum_with_peak_mib([200 << 20].into_iter(), input(), length(spaces()), 8 << 20);
    let error = outcome.error.unwrap().to_string();
    assert!(error.starts_with("one row's values") && peak < 8, "{error}, after {peak} MiB");
}
