//! The typed plan.

use crate::{DataType, EvalMode, Expr, Join, Options, Value, Window};

/// A tree of operators, children before parents. `proto/plan.proto` documents the fields.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub operators: Vec<Operator>,
    pub jit: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Operator {
    pub children: Vec<usize>,
    pub exprs: Vec<Expr>,
    pub kind: OperatorKind,
    /// The types of the columns that it yields.
    pub output: Vec<DataType>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum OperatorKind {
    Input { index: usize },
    Range { step: i64 },
    ParquetScan(ParquetScan),
    Filter { conjuncts: Vec<usize> },
    Project { outputs: Vec<usize> },
    Aggregate(Aggregate),
    Join(Join),
    Sort { keys: Vec<SortKey>, limit: Option<usize> },
    Limit { start: usize, end: Option<usize> },
    Expand { projections: Vec<Vec<usize>> },
    Window(Window),
    Partition { count: usize, partitioning: Partitioning, written_columns: usize },
    Decode,
    UnsafeRows,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SortKey {
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Partitioning {
    RoundRobin,
    Hash(Vec<usize>),
    /// The bounds have one list of values for each key.
    Range {
        keys: Vec<SortKey>,
        bounds: Vec<Vec<Value>>,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct ParquetScan {
    pub columns: Vec<ScanColumn>,
    pub partition_types: Vec<DataType>,
    pub filters: Vec<usize>,
    pub case_sensitive: bool,
    pub options: Options,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ScanColumn {
    pub name: String,
    pub data_type: DataType,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Aggregate {
    pub keys: Vec<usize>,
    pub functions: Vec<AggregateFunction>,
    pub may_repeat_keys: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AggregateFunction {
    pub name: String,
    pub args: Vec<usize>,
    pub filter: Option<usize>,
    pub merge: bool,
    pub mode: EvalMode,
    pub buffer_types: Vec<DataType>,
    pub keeps_excess: bool,
}

impl Plan {
    /// The types of the root's columns.
    pub fn output(&self) -> &[DataType] {
        self.operators.last().map_or(&[], |root| &root.output)
    }
}
