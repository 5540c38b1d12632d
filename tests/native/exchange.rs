//! Tests that rows are unchanged after being partitioned into column blocks and decoded again, and
//! that a corrupt block causes an error and not a panic.

use bellows_plan::{DataType, Value};
use proptest::prelude::*;

use crate::plans::*;
use crate::run::*;
use crate::sorting::every_layout;

/// A plan that hash-partitions its input into `count` partitions, and outputs the column blocks.
fn blocks(count: u32) -> Plan {
    Plan::input(0, &every_layout())
        .partition(count, &[3, 8])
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
