//! The one entry by which the engine knows a scalar function.

use crate::function::{Function, Signature};

/// Checks a call's argument types and options, and picks a kernel. `None` declines the call. The
/// [`Function`] that it returns also says whether the call can throw, which depends on those types.
pub type Binder = fn(&Signature) -> Option<Function>;

pub struct Descriptor {
    /// The name in the plan, which `FunctionTable.scala` gives to a Catalyst expression.
    pub name: &'static str,
    pub bind: Binder,
    pub intrinsic: Option<Intrinsic>,
}

/// Describes a function that only needs its kernel, as most do.
pub const fn function(name: &'static str, bind: Binder) -> Descriptor {
    Descriptor { name, bind, intrinsic: None }
}

impl Descriptor {
    pub const fn intrinsic(self, intrinsic: Intrinsic) -> Self {
        Self { intrinsic: Some(intrinsic), ..self }
    }
}

/// A function whose meaning other parts of the engine understand. The JIT compiles these to machine
/// code, scans test them against statistics, and operators build conditions of their own from them.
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
