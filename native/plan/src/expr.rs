//! Expressions as the plan states them: a flat list in which calls name earlier entries.

use std::collections::BTreeMap;
use std::fmt;

use crate::{DataType, EvalMode, Value};

/// Settings of a call or a scan, by name.
pub type Options = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Expr {
    pub data_type: DataType,
    pub kind: ExprKind,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ExprKind {
    Column(usize),
    Literal(Value),
    Call(Call),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Call {
    pub name: String,
    /// Indices of earlier entries of the same list.
    pub args: Vec<usize>,
    pub mode: EvalMode,
    pub options: Options,
}

impl Expr {
    pub fn args(&self) -> &[usize] {
        match &self.kind {
            ExprKind::Call(call) => &call.args,
            _ => &[],
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            ExprKind::Column(index) => write!(f, "column {index}")?,
            ExprKind::Literal(value) => write!(f, "{value}")?,
            ExprKind::Call(call) => {
                write!(f, "{}({})", call.name, references(&call.args))?;
                if call.mode != EvalMode::Legacy {
                    write!(f, " {}", call.mode.as_str_name())?;
                }
                for (name, value) in &call.options {
                    write!(f, " {name}={value}")?;
                }
            }
        }
        write!(f, ": {}", self.data_type)
    }
}

/// Prints indices into an expression list.
pub(crate) fn references(indices: &[usize]) -> String {
    indices.iter().map(|index| format!("e{index}")).collect::<Vec<_>>().join(", ")
}
