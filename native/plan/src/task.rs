//! The inputs of a plan that differ between tasks, such as the file splits that each task reads.

use prost::Message;

use crate::proto::leaf_partition::Kind;
use crate::{OperatorKind, Plan, PlanError, Scan, Value, malformed, proto};

/// The per-task inputs of a [`Plan`]. Methods identify an operator by its index in the plan.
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

    /// Creates a task of `plan` in which every range and scan is empty.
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

    /// The id of the hash table of the join at index `operator`, if tasks share that table.
    pub fn shared_table(&self, operator: usize) -> Option<u64> {
        self.0.shared_tables.get(&(operator as u32)).copied()
    }

    /// A round-robin exchange sends its first row to the partition after this one.
    pub fn round_robin_start(&self) -> usize {
        self.0.round_robin_start as usize
    }

    /// This task's slice of the range at index `operator`.
    pub fn range(&self, operator: usize) -> Result<proto::RangePartition, PlanError> {
        match self.leaf(operator) {
            Some(Kind::Range(range)) => Ok(*range),
            _ => Err(malformed!("the task has no range for operator {operator}")),
        }
    }

    /// This task's file splits for `scan`, which is the operator at index `operator`.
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
