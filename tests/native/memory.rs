//! Tests what operators do when the budget refuses a reservation, and that they release all their
//! memory at the end.

use std::sync::Arc;

use bellows_exec::Host;
use bellows_memory::FixedBudget;
use bellows_plan::DataType::{self, Int, Long};
use bellows_plan::{EvalMode, JoinKind, Value};
use bellows_vector::BATCH_BYTES;

use crate::plans::*;
use crate::run::*;

const KEYS: i64 = 50_000;

/// Runs a plan with a budget of 1 MiB, on inputs that have each of [`KEYS`] keys twice.
fn run_in_one_mib(plan: &Plan) -> Outcome {
    let rows: Vec<Row> = (0..2 * KEYS).map(|id| vec![integer(id % KEYS)]).collect();
    let budget = Arc::new(FixedBudget::new(1 << 20));
    let outcome = run_with_budget(&plan.bytes(true), &[&rows, &rows], budget.clone());
    assert_eq!(budget.used(), 0);
    outcome
}

fn count_by_key(may_output_duplicate_groups: bool) -> Plan {
    Plan::input(0, &[Long]).aggregate(
        &[column(0, &Long)],
        &[Function::new("count", long(1), &[Long])],
        may_output_duplicate_groups,
    )
}

#[test]
fn a_partial_aggregate_outputs_its_groups_early() {
    let mut totals = vec![0; KEYS as usize];
    let rows = run_in_one_mib(&count_by_key(true)).rows();
    assert!(rows.len() > totals.len());
    for row in rows {
        let [Value::Integer(key), Value::Integer(count)] = row[..] else { panic!("{row:?}") };
        totals[key as usize] += count;
    }
    assert!(totals.iter().all(|&total| total == 2));
}

#[test]
fn a_shuffle_writes_smaller_blocks() {
    let plan =
        Plan::input(0, &[Long]).partition(200, &[0]).project(&[column(1, &DataType::Binary)]);
    assert_eq!(run_in_one_mib(&plan.decode(&[Long])).rows().len() as i64, 2 * KEYS);
}

#[test]
fn one_group_that_is_far_too_large_gives_a_clear_error() {
    let rows = vec![vec![integer(1)]; 1500];
    let text = call("space", EvalMode::Ansi, &DataType::String, &[literal(integer(1 << 16), &Int)]);
    let list = Function::new("collect_list", text, &[DataType::Binary]);
    let plan = Plan::input(0, &[Long]).aggregate(&[column(0, &Long)], &[list], false);
    let outcome = run_with_budget(&plan.bytes(true), &[&rows], Arc::new(FixedBudget::new(1 << 20)));
    let error = outcome.error.unwrap().to_string();
    assert!(error.starts_with("an aggregate holds"), "{error}");
}

#[test]
fn a_batch_of_large_values_has_few_rows() {
    let rows = vec![vec![integer(1 << 16)]; 2000];
    let text = call("space", EvalMode::Ansi, &DataType::String, &[column(0, &Int)]);
    let projected =
        Plan::input(0, &[Int]).sort(&[ascending(0)], None).project(std::slice::from_ref(&text));
    let one_row = Plan::input(0, &[Int]).limit(1).project(&[text]);
    let joined = one_row.join(Plan::input(1, &[Int]), JoinKind::Inner, false, &[], None);
    for plan in [projected, joined] {
        let inputs = Arc::new(Inputs::new(&[&rows, &rows]));
        let mut execution = start(
            &plan.bytes(true),
            Host::standalone(inputs),
            Arc::new(FixedBudget::new(usize::MAX)),
        );
        let mut count = 0;
        while let Some(batch) = execution.next_batch().unwrap() {
            let allocated = batch.columns[0].get_buffer_memory_size();
            assert!(batch.bytes() <= BATCH_BYTES && allocated <= 3 * BATCH_BYTES, "{allocated}");
            count += batch.rows;
        }
        assert_eq!(count, rows.len());
    }
}
