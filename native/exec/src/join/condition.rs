//! Tests a join's condition on pairs of a probe row and a build row.

use bellows_expr::{Failure, NodeId, Program};
use bellows_plan::{DataType, Expr, Join};
use bellows_vector::{Batch, gather};

use super::fused::sides;
use super::pairs::{RowPairs, row_numbers};
use super::{JoinTable, fetch_build_columns};
use crate::Result;
use crate::context::Context;
use crate::pace::Pace;

pub struct Condition {
    /// Over the probe side's columns and a build row's number.
    program: Program,
    root: NodeId,
    is_read: Vec<bool>,
    pace: Pace,
}

pub struct Tested {
    /// The pairs that meet the condition, up to the first on which it fails.
    pub passed: RowPairs,
    /// With that pair's index.
    pub failure: Option<(usize, Failure)>,
}

impl Condition {
    /// `None` if the join has no condition. The probe columns past `width` are not the join's own.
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
        let build = fetch_build_columns(&mut program, table, probe.len())?;
        let nodes = program.bind(context.operator, exprs, &sides(join, &probe[..width], &build))?;
        Ok(join.condition.map(|condition| {
            let read = program.reachable(&[nodes[condition]]);
            Self {
                is_read: probe.iter().map(|node| read.contains(node)).collect(),
                root: nodes[condition],
                pace: Pace::of(context, &program),
                program,
            }
        }))
    }

    pub fn test(&mut self, probe: &Batch, pairs: &RowPairs) -> Result<Tested> {
        let build = row_numbers(&pairs.build, None);
        let read =
            |(column, &is_read)| if is_read { gather(column, &pairs.probe) } else { build.clone() };
        let columns = probe.columns.iter().zip(&self.is_read).map(read).chain([build.clone()]);
        let batch = Batch { columns: columns.collect(), rows: pairs.build.len() };
        let (mut passed, mut failed, mut has_more) = (Vec::new(), None, batch.rows > 0);
        while has_more {
            let mut evaluator = self.pace.start(&self.program, &batch);
            evaluator.filter(self.root);
            passed.extend(evaluator.selection());
            failed = evaluator.failed_row().or(failed);
            self.pace.end(evaluator, |evaluator| evaluator.into_failure())?;
            has_more = self.pace.has_pending();
        }
        let pick = |rows: &[u32]| passed.iter().map(|&pair| rows[pair as usize]).collect();
        Ok(Tested {
            passed: RowPairs { probe: pick(&pairs.probe), build: pick(&pairs.build) },
            failure: failed.zip(self.pace.take_failure()),
        })
    }
}
