//! The part of each leaf that one task reads.

use prost::Message;

use crate::proto::leaf_partition::Kind;
use crate::{OperatorKind, Plan, PlanError, Scan, Value, malformed, proto};

/// What one task adds to a plan.
#[derive(Debug, Clone, Default)]
pub struct Task(proto::Task);

/// A byte range of a file. `proto/plan.proto` documents the fields.
#[derive(Debug, Clone, PartialEq)]
pub struct FileSplit {
    pub uri: String,
    pub local_path: Option<String>,
    pub start: u64,
    pub length: u64,
    pub file_size: u64,
    pub partition_values: Vec<Value>,
}

impl Task {
    pub fn decode(bytes: &[u8]) -> Result<Self, PlanError> {
        proto::Task::decode(bytes).map(Self).map_err(|error| malformed!("{error}"))
    }

    /// A task of `plan` that reads nothing.
    pub fn empty(plan: &Plan) -> Self {
        let leaves = plan.operators.iter().zip(0..).map(|(operator, index)| {
            let kind = match operator.kind {
                OperatorKind::Range { .. } => Kind::Range(Default::default()),
                _ => Kind::Files(Default::default()),
            };
            (index, proto::LeafPartition { kind: Some(kind) })
        });
        Self(proto::Task { leaves: leaves.collect(), ..Default::default() })
    }

    /// The name of the table of the join at index `operator`, if tasks share it.
    pub fn shared_table(&self, operator: usize) -> Option<u64> {
        self.0.shared_tables.get(&(operator as u32)).copied()
    }

    pub fn round_robin_start(&self) -> usize {
        self.0.round_robin_start as usize
    }

    /// The slice of the range at index `operator`.
    pub fn range(&self, operator: usize) -> Result<proto::RangePartition, PlanError> {
        match self.leaf(operator) {
            Some(Kind::Range(range)) => Ok(*range),
            _ => Err(malformed!("the task has no range for operator {operator}")),
        }
    }

    /// The splits of `scan`, which is at index `operator`.
    pub fn splits(&self, operator: usize, scan: &Scan) -> Result<Vec<FileSplit>, PlanError> {
        let Some(Kind::Files(files)) = self.leaf(operator) else {
            return Err(malformed!("the task has no files for operator {operator}"));
        };
        let decode = |split: &proto::FileSplit| {
            if split.partition_values.len() != scan.partition_types.len() {
                return Err(malformed!(
                    "{} has {} partition values",
                    split.uri,
                    split.partition_values.len()
                ));
            }
            let typed = split.partition_values.iter().zip(&scan.partition_types);
            Ok(FileSplit {
                uri: split.uri.clone(),
                local_path: split.local_path.clone(),
                start: split.start,
                length: split.length,
                file_size: split.file_size,
                partition_values: typed
                    .map(|(value, data_type)| Value::decode(value, data_type))
                    .collect::<Result<_, _>>()?,
            })
        };
        files.splits.iter().map(decode).collect()
    }

    fn leaf(&self, operator: usize) -> Option<&Kind> {
        self.0.leaves.get(&(operator as u32))?.kind.as_ref()
    }
}

impl From<proto::Task> for Task {
    fn from(message: proto::Task) -> Self {
        Self(message)
    }
}
