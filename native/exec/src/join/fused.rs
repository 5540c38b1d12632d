//! Fuses a join into a segment, as expressions. This is possible when each probe row produces at
//! most one output row.

use std::sync::Arc;

use bellows_expr::{Intrinsic, Lookup, NodeId, Program};
use bellows_plan::{DataType, Expr, Join, JoinKind, PlanError, Value};

use super::JoinTable;
use crate::context::Context;
use crate::segment::Segment;

type Result<T> = std::result::Result<T, PlanError>;

/// Whether each probe row produces at most one output row, and no build rows are output afterwards.
pub fn is_fusible(join: &Join, table: &JoinTable) -> bool {
    let only_tests_existence = !join.outputs_both_sides() && join.condition.is_none();
    !join.tracks_build_rows() && (table.is_unique() || only_tests_existence)
}

/// Returns a node for each build column, which reads it at the row number that the node `row`
/// computes.
pub fn fetch_build_columns(
    program: &mut Program,
    table: &JoinTable,
    row: NodeId,
) -> Result<Vec<NodeId>> {
    let columns = table.rows.columns.iter().zip(table.types());
    columns
        .map(|(column, data_type)| program.lookup(Lookup::Fetch(column.clone()), &[row], data_type))
        .collect()
}

/// Returns the columns of both sides, with the left side's first.
pub fn left_then_right(join: &Join, probe: &[NodeId], build: &[NodeId]) -> Vec<NodeId> {
    if join.build_left { [build, probe].concat() } else { [probe, build].concat() }
}

/// Returns the join's output columns.
pub fn output_columns(
    join: &Join,
    probe: &[NodeId],
    build: &[NodeId],
    is_matched: NodeId,
) -> Vec<NodeId> {
    let left = if join.build_left { build } else { probe };
    match join.kind {
        _ if join.outputs_both_sides() => left_then_right(join, probe, build),
        JoinKind::Existence => [left, &[is_matched]].concat(),
        _ => left.to_vec(),
    }
}

/// Appends the join to `segment`. Requires [`is_fusible`].
pub fn fuse(
    segment: &mut Segment,
    context: Context,
    join: &Join,
    exprs: &[Expr],
    table: &Arc<JoinTable>,
) -> Result<()> {
    let Segment { program, columns: probe, .. } = segment;
    let keys: Vec<NodeId> = join.probe_keys.iter().map(|&key| probe[key]).collect();
    let row = program.lookup(Lookup::Probe(table.clone()), &keys, &DataType::Int)?;
    let is_found = program.boolean_call(Intrinsic::IsNotNull, &[row])?;
    let mut build = fetch_build_columns(program, table, row)?;
    let nodes = program.bind(context.operator, exprs, &left_then_right(join, probe, &build))?;
    let condition = join.condition.map(|condition| nodes[condition]);
    let never = program.literal(Value::Boolean(false), &DataType::Boolean);
    let mut is_matched = is_found;
    // This join keeps unmatched probe rows, so the condition cannot be a filter. A row that fails
    // it counts as unmatched, and its build columns are null.
    if let Some(condition) = condition.filter(|_| join.keeps_unmatched_probe_rows()) {
        let both = program.boolean_call(Intrinsic::And, &[is_found, condition])?;
        is_matched = program.boolean_call(Intrinsic::Coalesce, &[both, never])?;
        let matched_row = program.when(is_matched, row)?;
        build = fetch_build_columns(program, table, matched_row)?;
    }
    let filters = match join.kind {
        // `x NOT IN (...)` is true for an empty list, even if `x` is null. Otherwise it is never
        // true if `x` is null or the list has a null.
        JoinKind::NullAwareAnti if table.rows.rows == 0 => vec![],
        JoinKind::NullAwareAnti if table.has_null_key => vec![never],
        JoinKind::NullAwareAnti => {
            vec![
                program.boolean_call(Intrinsic::IsNotNull, &keys)?,
                program.boolean_call(Intrinsic::Not, &[is_matched])?,
            ]
        }
        JoinKind::LeftAnti => vec![program.boolean_call(Intrinsic::Not, &[is_matched])?],
        _ if join.keeps_unmatched_probe_rows() => vec![],
        _ => [is_found].into_iter().chain(condition).collect(),
    };
    let columns = output_columns(join, probe, &build, is_matched);
    segment.add_operator(context, &filters, columns);
    Ok(())
}
