//! Evaluates a join's condition on pairs of a probe row and a build row.

use bellows_expr::{Failure, NodeId, Program};
use bellows_plan::{DataType, Expr, Join};
use bellows_vector::{Batch, gather};

use super::fused::left_then_right;
use super::row_pairs::{RowPairs, row_numbers};
use super::{JoinTable, fetch_build_columns};
use crate::Result;
use crate::batch_sizer::BatchSizer;
use crate::context::Context;

pub struct Condition {
    /// A program whose input is the probe side's columns, followed by the build row's number.
    program: Program,
    root: NodeId,
    /// For each probe column, whether the condition reads it.
    is_read: Vec<bool>,
    sizer: BatchSizer,
}

pub struct ConditionResult {
    /// The pairs that satisfy the condition, up to the first pair on which it throws.
    pub passed: RowPairs,
    /// The index of the first pair on which the condition throws, and the error.
    pub failure: Option<(usize, Failure)>,
}

impl Condition {
    /// Returns `None` if the join has no condition. Only the first `width` probe columns are inputs
    /// of the join. Any others are just carried along.
    pub fn bind(
        context: &Context,
        join: &Join,
        exprs: &[Expr],
        table: &JoinTable,
        probe_types: &[DataType],
        width: usize,
    ) -> Result<Option<Self>> {
        let probe: Vec<NodeId> = (0..probe_types.len()).collect();
        let mut program = context.program(&[probe_types, &[DataType::Int]].concat());
        // Node `i` is input column `i`, so node `probe.len()` is the build row's number.
        let build = fetch_build_columns(&mut program, table, probe.len())?;
        let nodes = program.bind(
            context.operator,
            exprs,
            &left_then_right(join, &probe[..width], &build),
        )?;
        Ok(join.condition.map(|condition| {
            let read = program.reachable(&[nodes[condition]]);
            Self {
                is_read: probe.iter().map(|node| read.contains(node)).collect(),
                root: nodes[condition],
                sizer: BatchSizer::for_program(context, &program),
                program,
            }
        }))
    }

    pub fn test(&mut self, probe: &Batch, pairs: &RowPairs) -> Result<ConditionResult> {
        let build = row_numbers(&pairs.build, None);
        // Columns that the condition does not read are not gathered. Any array of the right length
        // can stand in for them.
        let read =
            |(column, &is_read)| if is_read { gather(column, &pairs.probe) } else { build.clone() };
        let columns = probe.columns.iter().zip(&self.is_read).map(read).chain([build.clone()]);
        let batch = Batch { columns: columns.collect(), rows: pairs.build.len() };
        let (mut passed, mut failed, mut has_more) = (Vec::new(), None, batch.rows > 0);
        while has_more {
            let mut evaluator = self.sizer.start_evaluator(&self.program, &batch);
            evaluator.filter(self.root);
            passed.extend(evaluator.selection());
            failed = evaluator.failed_row().or(failed);
            self.sizer.finish_evaluator(evaluator, |evaluator| evaluator.into_failure())?;
            has_more = self.sizer.has_pending();
        }
        let pick = |rows: &[u32]| passed.iter().map(|&pair| rows[pair as usize]).collect();
        Ok(ConditionResult {
            passed: RowPairs { probe: pick(&pairs.probe), build: pick(&pairs.build) },
            failure: failed.zip(self.sizer.take_failure()),
        })
    }
}
