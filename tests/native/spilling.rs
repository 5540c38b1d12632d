//! Each operator gives the same rows in a few kilobytes as it does in any amount of memory.

use std::cell::Cell;
use std::sync::Arc;

use bellows_memory::FixedBudget;
use bellows_plan::DataType::{self, Binary, Boolean, Double, Int, Long};
use bellows_plan::proto::SortKey;
use bellows_plan::{EvalMode, JoinKind, Metric, Value};
use proptest::prelude::*;
use proptest::sample::select;

use crate::plans::*;
use crate::run::*;
use crate::sorting::every_layout;

/// Counts the cases that spilled, which must be most.
#[derive(Default)]
struct Trial {
    cases: Cell<u32>,
    spills: Cell<u32>,
}

impl Trial {
    fn compare(
        &self,
        plan: &Plan,
        inputs: &[&[Row]],
        limit: usize,
        is_ordered: bool,
    ) -> Result<(), TestCaseError> {
        let budget = Arc::new(FixedBudget::new(limit));
        let (roomy, tight) =
            (run(plan, true, inputs), run_within(&plan.bytes(true), inputs, budget.clone()));
        prop_assert_eq!((roomy.metric(Metric::SpilledBytes), budget.used()), (0, 0));
        let root = plan.0.len() - 1;
        prop_assert_eq!(tight.of(root, Metric::OutputRows), roomy.of(root, Metric::OutputRows));
        self.cases.update(|cases| cases + 1);
        self.spills.update(|spills| spills + u32::from(tight.metric(Metric::SpilledDiskBytes) > 0));
        let arranged =
            |outcome: Outcome| if is_ordered { outcome.rows() } else { unordered(outcome.rows()) };
        prop_assert_eq!(arranged(tight), arranged(roomy));
        Ok(())
    }

    fn end(self) {
        assert!(2 * self.spills.get() > self.cases.get(), "{:?} of {:?}", self.spills, self.cases);
    }
}

fn limits() -> impl Strategy<Value = usize> {
    select(vec![2 << 10, 16 << 10, 48 << 10])
}

#[test]
fn a_sort() {
    let key = (0..every_layout().len() as u32, any::<bool>(), any::<bool>());
    let key = key.prop_map(|(column, descending, nulls_first)| SortKey {
        column,
        descending,
        nulls_first,
    });
    let (keys, trial) = (prop::collection::vec(key, 1..4), Trial::default());
    let cases =
        (keys, prop::option::weighted(0.3, 0..200u64), tables(&every_layout(), 900), limits());
    check(150, cases, |(keys, rows_wanted, rows, limit)| {
        trial.compare(
            &Plan::input(0, &every_layout()).sort(&keys, rows_wanted),
            &[&rows],
            limit,
            true,
        )
    });
    trial.end();
}

#[test]
fn a_join() {
    use JoinKind::*;
    let (types, trial) = ([Int, DataType::String, Double, Long], Trial::default());
    let kinds =
        vec![Inner, LeftOuter, RightOuter, FullOuter, LeftSemi, LeftAnti, NullAwareAnti, Existence];
    let keys = select(vec![vec![], vec![0], vec![1], vec![0, 1], vec![2, 3]]);
    let cases = (
        select(kinds),
        keys,
        any::<[bool; 3]>(),
        tables(&types, 150),
        tables(&types, 150),
        limits(),
    );
    check(600, cases, |(kind, keys, [build_left, has_condition, reorders], left, right, limit)| {
        let condition = has_condition.then(|| test("less", &[column(3, &Long), column(7, &Long)]));
        let (plan, other) = (Plan::input(0, &types), Plan::input(1, &types));
        let plan = match kind {
            NullAwareAnti => plan.join(other, kind, false, &[3], None),
            _ => plan.join(other, kind, build_left, &keys, condition.as_ref()),
        };
        let only_probes = match kind {
            Inner | NullAwareAnti => true,
            FullOuter => false,
            _ => build_left == (kind == RightOuter),
        };
        let plan = if reorders { plan.reordering() } else { plan };
        trial.compare(&plan, &[&left, &right], limit, only_probes && !reorders)
    });
    trial.end();
}

#[test]
fn a_join_fails_only_past_the_rows_before_an_error() {
    let rows: Vec<Row> = (0..500).map(|id| vec![integer(id)]).collect();
    let distance = ansi("subtract", &[column(0, &Long), long(400)]);
    let risky = test("less", &[ansi("integral_divide", &[long(6), distance]), long(99)]);
    for kind in [JoinKind::Inner, JoinKind::LeftOuter, JoinKind::LeftSemi, JoinKind::Existence] {
        for is_condition in [false, true] {
            let joined = |end| {
                let filters = if is_condition { vec![] } else { vec![risky.clone()] };
                let (probe, build) =
                    (Plan::input(0, &[Long]).filter(&filters), Plan::input(1, &[Long]));
                probe.join(build, kind, false, &[0], is_condition.then_some(&risky)).limit(end)
            };
            let (trial, twice) = (Trial::default(), [&rows[..], &rows[1..2]].concat());
            trial.compare(&joined(400), &[&rows, &twice], 2 << 10, true).unwrap();
            trial.end();
            let budget = Arc::new(FixedBudget::new(2 << 10));
            assert!(run_within(&joined(402).bytes(true), &[&rows, &twice], budget).error.is_some());
        }
    }
}

fn functions() -> Vec<Function> {
    let (int, double, text) = (column(3, &Int), column(6, &Double), column(8, &DataType::String));
    let edge = |name| Function {
        args: vec![text.clone(), literal(Value::Boolean(true), &Boolean)],
        ..Function::new(name, long(1), &[DataType::String, Boolean])
    };
    vec![
        Function::new("count", text.clone(), &[Long]),
        Function::new("sum", int.clone(), &[Long]),
        Function::new("avg", double.clone(), &[Double, Long]),
        Function::new("max", text.clone(), &[DataType::String]),
        Function::new("bit_xor", int.clone(), &[Int]),
        Function::new("moments", double.clone(), &[Double, Double, Double, Double]),
        Function::new("approx_count_distinct", int, &[Long, Long]),
        Function::new("percentile_approx", double, &[Binary]),
        Function::new("collect_list", text.clone(), &[Binary]),
        edge("first"),
        edge("last"),
    ]
}

#[test]
fn an_aggregate() {
    let (types, trial) = (every_layout(), Trial::default());
    let keys = prop::collection::vec(1..types.len(), 1..4);
    let cases = (keys, prop::sample::subsequence(functions(), 0..5), tables(&types, 500), limits());
    check(200, cases, |(keys, functions, rows, limit)| {
        let keys: Vec<Expr> = keys.into_iter().map(|key| column(key, &types[key])).collect();
        trial.compare(
            &Plan::input(0, &types).aggregate(&keys, &functions, false),
            &[&rows],
            limit,
            false,
        )
    });
    trial.end();
}

#[test]
fn a_window() {
    let (types, trial) = (every_layout(), Trial::default());
    let moved = |by| call("add", EvalMode::Legacy, &Long, &[column(4, &Long), long(by)]);
    let bound = prop_oneof![
        Just(Bound::Unbounded),
        Just(Bound::Peers),
        (-70..70i64).prop_map(Bound::Rows),
        (-9..9i64).prop_map(move |by| Bound::Value(moved(by))),
    ];
    let bare =
        |name, result| Function { args: Vec::new(), ..Function::new(name, long(1), &[result]) };
    let text = column(8, &DataType::String);
    let shift = Function {
        args: vec![text.clone(), literal(Value::Bytes([b'-'].into()), &text.0)],
        ..Function::new("shift", long(1), &[DataType::String])
    };
    let mut all = functions();
    all.extend(["row_number", "rank", "dense_rank"].map(|name| bare(name, Int)));
    all.extend(["percent_rank", "cume_dist"].map(|name| bare(name, Double)));
    all.push(Function::new("ntile", literal(integer(7), &Int), &[Int]));
    let function = prop_oneof![
        6 => (select(all), [bound.clone(), bound]),
        1 => (-70..70i64).prop_map(move |by| (shift.clone(), [Bound::Rows(by), Bound::Rows(by)])),
    ];
    let keys = select(vec![vec![], vec![0], vec![0], vec![8]]);
    let cases = (keys, prop::collection::vec(function, 1..4), tables(&types, 300), limits());
    check(400, cases, |(keys, functions, rows, limit)| {
        let order: Vec<SortKey> = keys.iter().copied().chain([4]).map(ascending).collect();
        let sorted = run(&Plan::input(0, &types).sort(&order, None), true, &[&rows]).rows();
        trial.compare(&Plan::input(0, &types).window(&keys, 4, &functions), &[&sorted], limit, true)
    });
    trial.end();
}
