//! What operators do when the budget refuses them, and that they give everything back.

use std::sync::Arc;

use bellows_memory::FixedBudget;
use bellows_plan::DataType::Long;
use bellows_plan::proto::SortKey;
use bellows_plan::{JoinKind, Value};

use crate::plans::*;
use crate::run::*;

const KEYS: i64 = 50_000;

fn within_a_mebibyte(plan: &Plan) -> Outcome {
    let rows: Vec<Row> = (0..2 * KEYS).map(|id| vec![integer(id % KEYS)]).collect();
    let budget = Arc::new(FixedBudget::new(1 << 20));
    let outcome = run_within(&plan.bytes(true), &[&rows, &rows], budget.clone());
    assert_eq!(budget.used(), 0);
    outcome
}

fn counts(may_repeat_keys: bool) -> Plan {
    Plan::input(0, &[Long]).aggregate(
        &[column(0, &Long)],
        &[Function::new("count", long(1), &[Long])],
        may_repeat_keys,
    )
}

#[test]
fn a_first_phase_passes_its_groups_on() {
    let mut totals = vec![0; KEYS as usize];
    let rows = within_a_mebibyte(&counts(true)).rows();
    assert!(rows.len() > totals.len());
    for row in rows {
        let [Value::Integer(key), Value::Integer(count)] = row[..] else { panic!("{row:?}") };
        totals[key as usize] += count;
    }
    assert!(totals.iter().all(|&total| total == 2));
}

#[test]
fn a_shuffle_writes_smaller_blocks() {
    let plan = Plan::input(0, &[Long])
        .partition(200, &[0])
        .project(&[column(1, &bellows_plan::DataType::Binary)]);
    assert_eq!(within_a_mebibyte(&plan.decode(&[Long])).rows().len() as i64, 2 * KEYS);
}

#[test]
fn an_operator_that_must_hold_its_input_is_named() {
    let input = |index| Plan::input(index, &[Long]);
    for (plan, holder) in [
        (counts(false), "an aggregate holds"),
        (input(0).sort(&[SortKey::default()], None), "a sort holds"),
        (input(0).join(input(1), JoinKind::Inner, false, &[0], None), "a join holds"),
    ] {
        let error = within_a_mebibyte(&plan).error.unwrap().to_string();
        assert!(error.starts_with(holder), "{error}");
    }
}
