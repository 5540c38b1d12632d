//! Tests that rows are unchanged after being partitioned into column blocks and decoded again, and
//! that a corrupt block causes an error and not a panic.

use std::sync::Arc;

use bellows_memory::FixedBudget;
use bellows_plan::{DataType, Metric, Value};
use proptest::prelude::*;

use crate::plans::*;
use crate::run::*;
use crate::sorting::every_layout;

/// A plan that hash-partitions its input into `count` partitions, and outputs the column blocks.
fn blocks(count: u32) -> Plan {
    Plan::input(0, &every_layout())
        .partition(count, &[3, 8])
        .for_direct_shuffle()
        .project(&[column(1, &DataType::Binary)])
}

#[test]
fn rows_are_unchanged_by_a_round_trip() {
    check_property(300, (1..9u32, tables(&every_layout(), 300)), |(count, rows)| {
        let decoded = run(&blocks(count).decode(&every_layout()), true, &[&rows]).rows();
        prop_assert_eq!(unordered(decoded), unordered(rows));
        Ok(())
    });
}

#[test]
fn runs_and_dictionaries_are_unchanged_by_a_round_trip() {
    let picks = prop::collection::vec((any::<prop::sample::Index>(), 1..6usize), 0..200);
    check_property(300, (tables(&every_layout(), 20), picks), |(distinct, picks)| {
        let picks = picks.iter().filter(|_| !distinct.is_empty());
        let rows: Vec<_> =
            picks.flat_map(|(pick, run)| vec![pick.get(&distinct).clone(); *run]).collect();
        let decoded = run(&blocks(2).decode(&every_layout()), true, &[&rows]).rows();
        prop_assert_eq!(unordered(decoded), unordered(rows));
        Ok(())
    });
}

#[test]
fn a_repeated_string_is_stored_once() {
    let text = |n: usize| Value::Bytes(format!("{:0100}", n % 4).into_bytes().into());
    let rows: Vec<_> = (0..1000).map(|n| vec![text(n)]).collect();
    let encode = Plan::input(0, &[DataType::String]).partition(1, &[0]);
    let blocks = run(&encode, true, &[&rows]).rows();
    let [[_, Value::Bytes(block)]] = blocks.iter().map(|row| &row[..]).collect::<Vec<_>>()[..]
    else {
        panic!("there are {} blocks", blocks.len())
    };
    assert!(block.len() < 4 * 100 + 1000 * 2 / 8 + 20, "{} bytes", block.len());
}

/// Rows in which each of 400,000 keys occurs twice, and a plan that shuffles them.
fn keys_and_shuffle() -> (Vec<Row>, Plan) {
    let rows = (0..800_000i64).map(|n| vec![integer(n % 400_000 * 1_000_003)]).collect();
    (rows, Plan::input(0, &[DataType::Long]).partition(16, &[0]).for_direct_shuffle())
}

#[test]
fn held_blocks_are_one_run_unless_memory_is_short() {
    let (rows, shuffle) = keys_and_shuffle();
    for (bytes, is_one_run) in [(usize::MAX, true), (3 << 20, false)] {
        let budget = Arc::new(FixedBudget::new(bytes));
        let records = run_with_budget(&shuffle.bytes(true), &[&rows], budget.clone()).rows();
        let partition = |record: &Row| record[0].to_string().parse::<i32>().unwrap();
        assert_eq!((records.is_sorted_by_key(partition), budget.used()), (is_one_run, 0));
        let blocks: Vec<Row> = records.into_iter().map(|record| record[1..].to_vec()).collect();
        let decode = Plan::input(0, &[DataType::Binary]).decode(&[DataType::Long]);
        assert_eq!(run(&decode, true, &[&blocks]).rows().len(), rows.len());
    }
}

#[test]
fn a_partitionwise_aggregate_has_the_same_groups_in_smaller_tables() {
    let (rows, shuffle) = keys_and_shuffle();
    let mut blocks = run(&shuffle.project(&[column(1, &DataType::Binary)]), true, &[&rows]).rows();
    fastrand::Rng::with_seed(1).shuffle(&mut blocks);
    let count = [Function::new("count", long(1), &[DataType::Long])];
    let groups = || {
        let decoded = Plan::input(0, &[DataType::Binary]).decode(&[DataType::Long]);
        decoded.aggregate(&[column(0, &DataType::Long)], &count, false)
    };
    let whole = run(&groups(), true, &[&blocks]);
    let in_rounds = run(&groups().partitionwise(), true, &[&blocks]);
    let peak = |outcome: &Outcome| outcome.operator_metric(2, Metric::PeakMemory);
    assert!(4 * peak(&in_rounds) < peak(&whole));
    // The blocks do not fit in this budget, so there is one round, which spills.
    let budget = Arc::new(FixedBudget::new(1 << 20));
    let starved =
        run_with_budget(&groups().partitionwise().bytes(true), &[&blocks], budget.clone());
    assert!(starved.metric(Metric::SpilledBytes) > 0 && budget.used() == 0);
    let expected = unordered(whole.rows());
    assert!(unordered(in_rounds.rows()) == expected && unordered(starved.rows()) == expected);
}

#[test]
fn a_block_of_the_wrong_length_is_an_error() {
    check_property(
        300,
        (tables(&every_layout(), 50), any::<prop::sample::Index>()),
        |(rows, cut)| {
            for block in run(&blocks(1), true, &[&rows]).rows() {
                let Value::Bytes(block) = &block[0] else { unreachable!() };
                for damaged in
                    [block[..cut.index(block.len())].to_vec(), [block, &[0][..]].concat()]
                {
                    let plan = Plan::input(0, &[DataType::Binary]).decode(&every_layout());
                    let error = run(&plan, true, &[&[vec![Value::Bytes(damaged.into())]]]).error;
                    prop_assert_eq!(
                        error.unwrap().to_string(),
                        "a shuffle or broadcast block is corrupt"
                    );
                }
            }
            Ok(())
        },
    );
}

#[test]
fn no_changed_byte_of_a_block_causes_a_panic() {
    let changes = prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4);
    check_property(2000, (tables(&every_layout(), 12), changes), |(rows, changes)| {
        for block in run(&blocks(1), true, &[&rows]).rows() {
            let Value::Bytes(block) = &block[0] else { unreachable!() };
            let mut damaged = block.to_vec();
            changes
                .iter()
                .for_each(|(position, byte)| damaged[position.index(block.len())] = *byte);
            let plan = Plan::input(0, &[DataType::Binary]).decode(&every_layout());
            let outcome = run(&plan, true, &[&[vec![Value::Bytes(damaged.into())]]]);
            match &outcome.error {
                Some(error) => prop_assert!(matches!(error, bellows_exec::Error::Block(_))),
                None => prop_assert_eq!(outcome.rows().len(), rows.len()),
            }
        }
        Ok(())
    });
}
