//! A join that gives each probe row at most one output row, as expressions of the segment that it is in.

use std::sync::Arc;

use bellows_expr::{Intrinsic, Lookup, NodeId, Program};
use bellows_plan::{DataType, Expr, Join, JoinKind, PlanError, Value};

use super::JoinTable;
use crate::context::Context;
use crate::segment::Segment;

type Result<T> = std::result::Result<T, PlanError>;

pub fn is_fusible(join: &Join, table: &JoinTable) -> bool {
    let only_asks_for_a_match = !join.yields_pairs() && join.condition.is_none();
    !join.tracks_build_rows() && (table.is_unique() || only_asks_for_a_match)
}

/// A node for each build column, at the row that the node `row` gives.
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

/// Both sides' columns, left to right.
pub fn sides(join: &Join, probe: &[NodeId], build: &[NodeId]) -> Vec<NodeId> {
    if join.build_left { [build, probe].concat() } else { [probe, build].concat() }
}

/// The join's own columns.
pub fn output(join: &Join, probe: &[NodeId], build: &[NodeId], is_matched: NodeId) -> Vec<NodeId> {
    let left = if join.build_left { build } else { probe };
    match join.kind {
        _ if join.yields_pairs() => sides(join, probe, build),
        JoinKind::Existence => [left, &[is_matched]].concat(),
        _ => left.to_vec(),
    }
}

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
    let is_found = program.test(Intrinsic::IsNotNull, &[row])?;
    let mut build = fetch_build_columns(program, table, row)?;
    let nodes = program.bind(context.operator, exprs, &sides(join, probe, &build))?;
    let condition = join.condition.map(|condition| nodes[condition]);
    let never = program.literal(Value::Boolean(false), &DataType::Boolean);
    let mut is_matched = is_found;
    if let Some(condition) = condition.filter(|_| join.keeps_unmatched_probe_rows()) {
        let both = program.test(Intrinsic::And, &[is_found, condition])?;
        is_matched = program.test(Intrinsic::Coalesce, &[both, never])?;
        let matched_row = program.when(is_matched, row)?;
        build = fetch_build_columns(program, table, matched_row)?;
    }
    let filters = match join.kind {
        JoinKind::NullAwareAnti if table.rows.rows == 0 => vec![],
        JoinKind::NullAwareAnti if table.has_null_key => vec![never],
        JoinKind::NullAwareAnti => {
            vec![
                program.test(Intrinsic::IsNotNull, &keys)?,
                program.test(Intrinsic::Not, &[is_matched])?,
            ]
        }
        JoinKind::LeftAnti => vec![program.test(Intrinsic::Not, &[is_matched])?],
        _ if join.keeps_unmatched_probe_rows() => vec![],
        _ => [is_found].into_iter().chain(condition).collect(),
    };
    let columns = output(join, probe, &build, is_matched);
    segment.add(context, &filters, columns);
    Ok(())
}
