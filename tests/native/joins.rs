//! Every kind of join, with either side building, against two nested loops.

use bellows_plan::DataType::{self, Double, Int, Long};
use bellows_plan::{JoinKind, Value};
use proptest::prelude::*;
use proptest::sample::select;

use crate::plans::*;
use crate::run::*;

const WIDTH: usize = 4;

fn expected(
    kind: JoinKind,
    left: &[Row],
    right: &[Row],
    matches: impl Fn(&Row, &Row) -> bool,
) -> Vec<Row> {
    use JoinKind::*;
    let (mut rows, nulls) = (Vec::new(), vec![Value::Null; WIDTH]);
    for row in left {
        let partners: Vec<&Row> = right.iter().filter(|other| matches(row, other)).collect();
        match (kind, partners.is_empty()) {
            (LeftSemi, false) | (LeftAnti, true) => rows.push(row.clone()),
            (Existence, none) => rows.push([row.clone(), vec![Value::Boolean(!none)]].concat()),
            (LeftOuter | FullOuter, true) => rows.push([row.clone(), nulls.clone()].concat()),
            (LeftSemi | LeftAnti, _) => {}
            _ => {
                rows.extend(partners.into_iter().map(|other| [row.clone(), other.clone()].concat()))
            }
        }
    }
    if matches!(kind, RightOuter | FullOuter) {
        let alone = right.iter().filter(|other| !left.iter().any(|row| matches(row, other)));
        rows.extend(alone.map(|other| [nulls.clone(), other.clone()].concat()));
    }
    rows
}

#[test]
fn every_kind_matches_the_model() {
    use JoinKind::*;
    let types = [Int, DataType::String, Double, Long];
    let kinds =
        select(vec![Inner, LeftOuter, RightOuter, FullOuter, LeftSemi, LeftAnti, Existence]);
    let keys = select(vec![vec![], vec![0], vec![0], vec![1], vec![3], vec![0, 1], vec![2, 3]]);
    let cases = (kinds, keys, any::<[bool; 4]>(), tables(&types, 120), tables(&types, 120));
    check(
        2000,
        cases,
        |(kind, keys, [build_left, has_condition, is_unique, jit], mut left, mut right)| {
            let key =
                |row: &Row| keys.iter().map(|&key| row[key as usize].clone()).collect::<Row>();
            let mut seen = std::collections::HashSet::new();
            if build_left { &mut left } else { &mut right }
                .retain(|row| !is_unique || seen.insert(key(row)));
            let condition =
                has_condition.then(|| test("less", &[column(3, &Long), column(WIDTH + 3, &Long)]));
            let plan = Plan::input(0, &types).join(
                Plan::input(1, &types),
                kind,
                build_left,
                &keys,
                condition.as_ref(),
            );
            // Spark's hash table gives a key's rows newest first, and its nested loop goes in order.
            let mut tried = right.clone();
            if !keys.is_empty() {
                tried.reverse();
            }
            let expected = expected(kind, &left, &tried, |a, b| {
                let is_less =
                    matches!((&a[3], &b[3]), (Value::Integer(a), Value::Integer(b)) if a < b);
                key(a) == key(b) && !key(a).contains(&Value::Null) && (is_less || !has_condition)
            });
            let rows = run(&plan, jit, &[&left, &right]).rows();
            // The left side's order is kept when it probes.
            if !build_left && !matches!(kind, RightOuter | FullOuter) {
                prop_assert_eq!(&rows, &expected);
            }
            prop_assert_eq!(unordered(rows), unordered(expected));
            Ok(())
        },
    );
}

#[test]
fn a_semi_join_does_not_raise_past_a_match() {
    let (left, right) =
        ([vec![integer(1), integer(6)]], [0, 3].map(|divisor| vec![integer(1), integer(divisor)]));
    let quotient = ansi("integral_divide", &[column(1, &Long), column(3, &Long)]);
    let join = |wanted| {
        let condition = test("equal", &[quotient.clone(), long(wanted)]);
        let plan = Plan::input(0, &[Long, Long]);
        run(
            &plan.join(
                Plan::input(1, &[Long, Long]),
                JoinKind::LeftSemi,
                false,
                &[0],
                Some(&condition),
            ),
            true,
            &[&left, &right],
        )
    };
    assert_eq!(join(2).rows(), left);
    assert!(join(5).error.is_some());
}

/// Spark goes through the left rows in order, and through each one's matches until one passes or raises.
#[test]
fn a_semi_join_raises_where_spark_s_loops_do() {
    let side = |most| prop::collection::vec((0..2i64, -40..40i64), 0..most);
    let rows = |side: &[(i64, i64)]| {
        side.iter().map(|&(k, v)| vec![integer(k), integer(v)]).collect::<Vec<_>>()
    };
    check(2000, (side(12), side(60), any::<bool>()), |(left, right, build_left)| {
        let difference = ansi("subtract", &[column(1, &Long), column(3, &Long)]);
        let condition =
            test("greater", &[ansi("integral_divide", &[long(60), difference]), long(3)]);
        let join = Plan::input(0, &[Long, Long]).join(
            Plan::input(1, &[Long, Long]),
            JoinKind::LeftSemi,
            build_left,
            &[0],
            Some(&condition),
        );
        let outcome = run(&join.reordering(), true, &[&rows(&left), &rows(&right)]);
        let verdict = |&(k, v): &(i64, i64)| {
            let mut quotients = right
                .iter()
                .filter(|other| other.0 == k)
                .map(|other| 60i64.checked_div(v - other.1));
            quotients
                .find(|quotient| quotient.is_none_or(|own| own > 3))
                .map_or(Some(false), |own| own.map(|_| true))
        };
        let raises = left.iter().any(|row| verdict(row).is_none());
        let before = left.iter().take_while(|row| verdict(row).is_some());
        let kept: Vec<_> = before.filter(|row| verdict(row) == Some(true)).copied().collect();
        prop_assert_eq!(outcome.error.is_some(), raises);
        // A left side that is built yields nothing before the end.
        prop_assert_eq!(outcome.rows, if raises && build_left { Vec::new() } else { rows(&kept) });
        Ok(())
    });
}

#[test]
fn nothing_under_a_join_with_an_empty_table_raises() {
    let count = Function::new("count", column(0, &Long), &[Long]);
    let plan = Plan::input(0, &[Long])
        .aggregate(&[], &[count], false)
        .project(&[ansi("integral_divide", &[long(6), column(0, &Long)])])
        .join(Plan::input(1, &[Long]), JoinKind::Inner, false, &[0], None);
    let rows = [vec![integer(1)], vec![integer(2)]];
    assert_eq!(run(&plan, true, &[&rows, &[]]).rows(), Vec::<Row>::new());
}
