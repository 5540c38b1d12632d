//! Descriptors: each registers a scalar function's name, its binder and whether it is an intrinsic.

use crate::function::{Function, Signature};

/// Checks a call's argument types and options, and picks a kernel. Returning `None` declines the
/// call. The returned [`Function`] also says whether the call can throw, because that depends on
/// the types.
pub type Binder = fn(&Signature) -> Option<Function>;

pub struct Descriptor {
    /// The function's name in the plan. `FunctionTable.scala` maps Catalyst expressions to these
    /// names.
    pub name: &'static str,
    pub bind: Binder,
    pub intrinsic: Option<Intrinsic>,
}

/// Describes a function that is not an intrinsic, which is the usual case.
pub const fn function(name: &'static str, bind: Binder) -> Descriptor {
    Descriptor { name, bind, intrinsic: None }
}

impl Descriptor {
    pub const fn intrinsic(self, intrinsic: Intrinsic) -> Self {
        Self { intrinsic: Some(intrinsic), ..self }
    }
}

/// A function whose meaning other parts of the engine understand. The JIT compiles intrinsics to
/// machine code, scans test them against statistics, and operators use them to build expressions
/// that are not in the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intrinsic {
    Abs,
    Add,
    And,
    CaseWhen,
    Cast,
    Coalesce,
    Divide,
    Equal,
    Greater,
    GreaterOrEqual,
    In,
    IntegralDivide,
    IsNotNull,
    IsNull,
    Less,
    LessOrEqual,
    MakeDecimal,
    Multiply,
    Negate,
    Not,
    Or,
    Remainder,
    Subtract,
    UnscaledValue,
}
