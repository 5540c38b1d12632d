//! What a call is bound to: a kernel, and the facts that decide which rows may raise.

use std::sync::Arc;

use bellows_plan::{DataType, EvalMode, Options, Value};
use bellows_vector::repeat;

use crate::vector::{Computed, Vector};

/// A call as its binder sees it.
pub struct Signature<'a> {
    pub args: &'a [DataType],
    /// For each argument, its value if it is a literal.
    pub literals: &'a [Option<&'a Value>],
    pub result: &'a DataType,
    pub mode: EvalMode,
    pub options: &'a Options,
}

/// Computes a result from the arguments and the number of rows.
pub type Kernel = Arc<dyn Fn(&[Vector], usize) -> Computed + Send + Sync>;

#[derive(Clone)]
pub struct Function {
    pub body: Body,
    pub on_failure: OnFailure,
}

#[derive(Clone)]
pub enum Body {
    Kernel(Kernel, Reach),
    Form(Form),
    /// Spark's own code evaluates every row.
    Callback,
}

/// A function that the evaluator runs itself, because values decide which arguments are evaluated.
#[derive(Clone, Copy)]
pub enum Form {
    And,
    Or,
    CaseWhen,
    Coalesce,
    In,
    Try,
    /// Takes an array or a map, a lambda's body, and its variables.
    Lambda(Lambda),
    Variable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lambda {
    Transform,
    Filter,
    /// `exists`, which `true` decides, or `forall`, which `false` does.
    Search(bool),
}

/// Which of a kernel's arguments Spark evaluates on a row. Errors in the others are dropped.
#[derive(Clone, Copy)]
pub enum Reach {
    /// From the left, until one is null.
    UntilNull,
    All,
    /// The second, then the first unless the second is null or, outside ANSI mode, zero.
    DivisorFirst,
    /// The kernel is given only the first. The rest are literals, which its binder has read.
    First,
}

/// What becomes of the rows that a kernel fails on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Null,
    /// The JVM replays Spark's expression on the row's arguments, so Spark must raise on them.
    Raise,
    /// They are outside what the kernel is exact for, so Spark's own code evaluates them.
    Defer {
        may_raise: bool,
    },
}

impl Function {
    /// A kernel that never raises, and whose arguments are reached [`Reach::UntilNull`].
    pub fn new(kernel: impl Fn(&[Vector], usize) -> Computed + Send + Sync + 'static) -> Self {
        Self::reaching(Reach::UntilNull, kernel)
    }

    pub fn reaching(
        reach: Reach,
        kernel: impl Fn(&[Vector], usize) -> Computed + Send + Sync + 'static,
    ) -> Self {
        Self { body: Body::Kernel(Arc::new(kernel), reach), on_failure: OnFailure::Null }
    }

    /// Null on every row.
    pub fn null(result: &DataType) -> Self {
        let physical = result.physical();
        Self::new(move |_, rows| repeat(&Value::Null, physical, rows).into())
    }

    pub fn form(form: Form) -> Self {
        Self { body: Body::Form(form), on_failure: OnFailure::Null }
    }

    /// Makes failures errors if `raises`. A call that can raise is harder to move, so say when it cannot.
    pub fn raising_if(self, raises: bool) -> Self {
        Self { on_failure: if raises { OnFailure::Raise } else { OnFailure::Null }, ..self }
    }

    /// Leaves failures to Spark, which gives them a value or, if `may_raise`, perhaps an error.
    pub fn deferring(self, may_raise: bool) -> Self {
        Self { on_failure: OnFailure::Defer { may_raise }, ..self }
    }
}

impl Signature<'_> {
    /// A literal argument's text, if it is valid UTF-8.
    pub fn text(&self, arg: usize) -> Option<&str> {
        if let Value::Bytes(bytes) = (*self.literals.get(arg)?)? {
            str::from_utf8(bytes).ok()
        } else {
            None
        }
    }

    pub fn integer(&self, arg: usize) -> Option<i64> {
        if let Value::Integer(value) = (*self.literals.get(arg)?)? {
            (*value).try_into().ok()
        } else {
            None
        }
    }

    /// Declines the call unless it has these types.
    pub fn expect(&self, args: &[DataType], result: DataType) -> Option<()> {
        self.is(args, result).then_some(())
    }

    /// Whether the second argument is a literal by which a division can neither fail nor overflow.
    pub fn has_safe_divisor(&self) -> bool {
        self.literals[1].is_some_and(|divisor| {
            !matches!(divisor, Value::Integer(0 | -1) | Value::Floating(0.0))
        })
    }

    pub fn is_ansi(&self) -> bool {
        self.mode == EvalMode::Ansi
    }

    pub fn is(&self, args: &[DataType], result: DataType) -> bool {
        self.args == args && *self.result == result
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    /// Whether there are `count` arguments, all of the result's type.
    pub fn is_uniform(&self, count: usize) -> bool {
        self.args.len() == count && self.args.iter().all(|arg| arg == self.result)
    }
}
