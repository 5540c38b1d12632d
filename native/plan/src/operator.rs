//! The typed plan.

use crate::{DataType, EvalMode, Expr, ExprKind, Join, Options, ScanFormat, Value, Window, proto};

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
    pub hoisted: Vec<usize>,
    /// The types of the columns that it yields.
    pub output: Vec<DataType>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum OperatorKind {
    Input { index: usize },
    Range { step: i64 },
    Scan(Scan),
    Filter { conjuncts: Vec<usize> },
    Project { outputs: Vec<usize> },
    Aggregate(Aggregate),
    Join(Join),
    Sort { keys: Vec<SortKey>, limit: Option<usize>, ranks: Option<Ranks> },
    Limit { start: usize, end: Option<usize> },
    Expand { projections: Vec<Vec<usize>>, keeps_order: bool },
    Generate { column: usize, kept: Vec<usize>, outer: bool },
    Window(Window),
    Partition { count: usize, partitioning: Partitioning, written_columns: usize, checksum: bool },
    Decode,
    UnsafeRows,
    ParquetWrite(proto::ParquetWrite),
    Store,
    PackColumns { columns: usize },
    UnpackColumns { columns: usize },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ranks {
    pub partition_keys: usize,
    pub limit: usize,
    pub is_dense: bool,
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
pub struct Scan {
    pub format: ScanFormat,
    pub columns: Vec<ScanColumn>,
    pub partition_types: Vec<DataType>,
    pub filters: Vec<usize>,
    pub pushed_filters: Vec<usize>,
    pub guarding_filters: Vec<usize>,
    pub ignores_statistics: bool,
    pub case_sensitive: bool,
    pub options: Options,
    pub host_reads: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ScanColumn {
    pub name: String,
    pub data_type: DataType,
    /// One for each of the type's.
    pub children: Vec<ScanColumn>,
    pub field_id: Option<i32>,
    pub default: Value,
    pub is_row_index: bool,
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
    pub skips_empty_side: bool,
    pub parameter: Option<usize>,
}

impl Operator {
    /// Whether the rows that reach it, and their order, can change what it computes for a row.
    pub fn is_nondeterministic(&self) -> bool {
        self.exprs
            .iter()
            .any(|expr| matches!(&expr.kind, ExprKind::Call(call) if call.nondeterministic))
    }
}

impl Plan {
    /// The types of the root's columns.
    pub fn output(&self) -> &[DataType] {
        self.operators.last().map_or(&[], |root| &root.output)
    }
}
