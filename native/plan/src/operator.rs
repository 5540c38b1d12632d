//! The typed plan and its text form.

use std::fmt;

use crate::expr::references;
use crate::{DataType, EvalMode, Expr, Options};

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
}

impl Plan {
    /// The types of the root's columns.
    pub fn output(&self) -> &[DataType] {
        self.operators.last().map_or(&[], |root| &root.output)
    }
}

impl OperatorKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Input { .. } => "Input",
            Self::Range { .. } => "Range",
            Self::ParquetScan(_) => "ParquetScan",
            Self::Filter { .. } => "Filter",
            Self::Project { .. } => "Project",
            Self::Aggregate(_) => "Aggregate",
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, operator) in self.operators.iter().enumerate() {
            write!(f, "{index}: {}", operator.kind)?;
            for child in &operator.children {
                write!(f, " <- {child}")?;
            }
            writeln!(f)?;
            for (index, expr) in operator.exprs.iter().enumerate() {
                writeln!(f, "    e{index} = {expr}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for OperatorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::Input { index } => write!(f, " {index}"),
            Self::Range { step } => write!(f, " step={step}"),
            Self::ParquetScan(scan) => {
                for column in &scan.columns {
                    write!(f, " {}:{}", column.name, column.data_type)?;
                }
                write!(f, " filters=[{}]", references(&scan.filters))
            }
            Self::Filter { conjuncts: exprs } | Self::Project { outputs: exprs } => {
                write!(f, " [{}]", references(exprs))
            }
            Self::Aggregate(aggregate) => {
                write!(f, " keys=[{}]", references(&aggregate.keys))?;
                for function in &aggregate.functions {
                    let prefix = if function.merge { "merge_" } else { "" };
                    write!(f, " {prefix}{}({})", function.name, references(&function.args))?;
                    if let Some(filter) = function.filter {
                        write!(f, " where e{filter}")?;
                    }
                }
                Ok(())
            }
        }
    }
}
