//! Tests how a plan is split into pipelines, and which scans receive a join's runtime filter.

use bellows_exec::PhysicalPlan;
use bellows_plan::DataType::Long;
use bellows_plan::JoinKind;

use crate::plans::*;

fn printed(plan: Plan) -> String {
    let plan = bellows_plan::Plan::decode(&plan.bytes(true)).unwrap();
    PhysicalPlan::new(plan).unwrap().to_string()
}

fn scan() -> Plan {
    Plan::scan(&[Long, Long], &[])
}

fn joined(probe: Plan, kind: JoinKind) -> Plan {
    probe.join(Plan::input(0, &[Long]), kind, false, &[0], None)
}

#[test]
fn a_runtime_filter_follows_its_column_through_a_projection() {
    let swapped = scan().project(&[column(1, &Long), column(0, &Long)]);
    assert_eq!(
        printed(joined(swapped, JoinKind::Inner)),
        "Pipeline 0 = 2: Input\n\
         Pipeline 1 = 0: Scan -> 1: Project -> 3: Join (builds on pipeline 0)\n    \
         runtime filter on column 1, from key 0 of join 3\n"
    );
}

#[test]
fn no_runtime_filter_drops_rows_that_the_result_needs() {
    let computed = scan().project(&[ansi("negate", &[column(0, &Long)])]);
    for plan in [
        joined(computed, JoinKind::Inner),
        joined(scan(), JoinKind::LeftOuter),
        joined(scan(), JoinKind::LeftAnti),
        joined(scan().sort(&[ascending(1)], Some(9)), JoinKind::Inner),
    ] {
        let printed = printed(plan);
        assert!(!printed.contains("runtime filter"), "{printed}");
    }
}
