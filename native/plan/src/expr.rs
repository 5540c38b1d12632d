//! An operator's expressions: a flat list in which each call refers to its arguments by index.

use std::collections::BTreeMap;
use std::fmt;

use crate::{DataType, EvalMode, Value};

/// The settings of a call or a scan, keyed by name.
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

/// A function call. `proto/plan.proto` documents the fields.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Call {
    pub name: String,
    /// Indices of earlier entries in the same expression list.
    pub args: Vec<usize>,
    pub mode: EvalMode,
    pub options: Options,
    pub has_callback: bool,
    pub nondeterministic: bool,
}

impl Call {
    /// Creates a call in legacy mode, with no options and no callback.
    pub fn new(name: &str, args: &[usize]) -> Self {
        Self {
            name: name.into(),
            args: args.into(),
            mode: EvalMode::Legacy,
            options: Options::new(),
            has_callback: false,
            nondeterministic: false,
        }
    }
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
                write!(f, "{}({})", call.name, format_expr_ids(&call.args))?;
                if call.mode != EvalMode::Legacy {
                    write!(f, " {}", call.mode.as_str_name())?;
                }
                for (name, value) in &call.options {
                    // Truncated, because an option that holds a time zone's rules is very long.
                    write!(f, " {name}={value:.60}")?;
                }
            }
        }
        write!(f, ": {}", self.data_type)
    }
}

/// Formats indices into an expression list, such as `e0, e3`.
pub(crate) fn format_expr_ids(indices: &[usize]) -> String {
    indices.iter().map(|index| format!("e{index}")).collect::<Vec<_>>().join(", ")
}
