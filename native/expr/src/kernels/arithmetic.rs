//! Arithmetic operators on integers and floating-point numbers. The binders pass decimals on to
//! `decimal.rs`.

use bellows_plan::{DataType, EvalMode};

use super::{decimal, match_floating, match_integral};
use crate::descriptor::{Descriptor, Intrinsic, function};
use crate::function::{ArgEvaluation, Function, Signature};
use crate::vector::{map1, map2, try_map1, try_map2};

pub const FUNCTIONS: &[Descriptor] = &[
    function("abs", abs).intrinsic(Intrinsic::Abs),
    function("add", add).intrinsic(Intrinsic::Add),
    function("divide", divide).intrinsic(Intrinsic::Divide),
    function("integral_divide", integral_divide).intrinsic(Intrinsic::IntegralDivide),
    function("multiply", multiply).intrinsic(Intrinsic::Multiply),
    function("negate", negate).intrinsic(Intrinsic::Negate),
    function("pmod", pmod),
    function("remainder", remainder).intrinsic(Intrinsic::Remainder),
    function("subtract", subtract).intrinsic(Intrinsic::Subtract),
];

/// Defines the binder of `+`, `-` or `*`. Integer overflow wraps in legacy mode, throws in ANSI
/// mode, and returns null in try mode.
macro_rules! binary_operator {
    ($name:ident, $operator:tt, $wrapping:ident, $checked:ident) => {
        pub fn $name(signature: &Signature) -> Option<Function> {
            let result = signature.result;
            if result.as_decimal().is_some() {
                return decimal::$name(signature);
            }
            signature.is_uniform(2).then_some(())?;
            Some(if result.is_floating() {
                match_floating!(result, T => Function::new(|args, rows| map2(args, rows, |a: T, b| a $operator b)))
            } else if signature.mode == EvalMode::Legacy {
                match_integral!(result, T => Function::new(|args, rows| map2(args, rows, T::$wrapping)))
            } else {
                match_integral!(result, T => Function::new(|args, rows| try_map2(args, rows, T::$checked)))
                    .throwing_if(signature.is_ansi())
            })
        }
    };
}

binary_operator!(add, +, wrapping_add, checked_add);
binary_operator!(subtract, -, wrapping_sub, checked_sub);
binary_operator!(multiply, *, wrapping_mul, checked_mul);

/// Defines the binder of `negate` or `abs`. These overflow only on an integer type's minimum value.
macro_rules! sign_operator {
    ($name:ident, $floating:expr, $wrapping:ident, $checked:ident) => {
        pub fn $name(signature: &Signature) -> Option<Function> {
            let result = signature.result;
            signature.is_uniform(1).then_some(())?;
            Some(match result {
                DataType::Float | DataType::Double => {
                    match_floating!(result, T => Function::new(|args, _| map1::<T, T>(&args[0], $floating)))
                }
                DataType::Decimal { precision: ..=DataType::MAX_LONG_DIGITS, .. } => {
                    Function::new(|args, _| map1(&args[0], i64::$wrapping))
                }
                DataType::Decimal { .. } => Function::new(|args, _| map1(&args[0], i128::$wrapping)),
                _ if signature.mode == EvalMode::Legacy => {
                    match_integral!(result, T => Function::new(|args, _| map1(&args[0], T::$wrapping)))
                }
                _ => match_integral!(result, T => Function::new(|args, _| try_map1(&args[0], T::$checked)))
                    .throwing_if(signature.is_ansi()),
            })
        }
    };
}

sign_operator!(negate, |a| -a, wrapping_neg, checked_neg);
sign_operator!(abs, |a| a.abs(), wrapping_abs, checked_abs);

/// Builds a division or remainder kernel. A row fails if its divisor is zero (or -0.0), or if `f`
/// returns `None`.
fn division<T: bellows_vector::Native>(
    signature: &Signature,
    f: impl Fn(T, T) -> Option<T> + Send + Sync + 'static,
) -> Function {
    let kernel = move |args: &[_], rows| {
        try_map2(args, rows, |a, b| if b == T::default() { None } else { f(a, b) })
    };
    Function::evaluating(ArgEvaluation::DivisorFirst, kernel)
        .throwing_if(signature.is_ansi() && !signature.has_safe_divisor())
}

pub fn divide(signature: &Signature) -> Option<Function> {
    if signature.result.as_decimal().is_some() {
        return decimal::divide(signature);
    }
    signature.is_uniform(2).then_some(())?;
    Some(match_floating!(signature.result, T => division(signature, |a: T, b| Some(a / b))))
}

pub fn integral_divide(signature: &Signature) -> Option<Function> {
    match (signature.args, signature.result, signature.mode) {
        ([DataType::Long, DataType::Long], DataType::Long, EvalMode::Legacy) => {
            Some(division(signature, |a: i64, b| Some(a.wrapping_div(b))))
        }
        ([DataType::Long, DataType::Long], DataType::Long, _) => {
            Some(division(signature, i64::checked_div))
        }
        _ => decimal::integral_divide(signature),
    }
}

pub fn remainder(signature: &Signature) -> Option<Function> {
    if signature.result.as_decimal().is_some() {
        return decimal::remainder(signature, false);
    }
    signature.is_uniform(2).then_some(())?;
    Some(if signature.result.is_floating() {
        match_floating!(signature.result, T => division(signature, |a: T, b| Some(a % b)))
    } else {
        match_integral!(signature.result, T => division(signature, |a: T, b| Some(a.wrapping_rem(b))))
    })
}

/// Spark adds the divisor to a negative remainder, and takes the remainder again. It uses Java's
/// arithmetic, in which `byte` and `short` widen to `int`, and `int` and `long` wrap.
pub fn pmod(signature: &Signature) -> Option<Function> {
    if signature.result.as_decimal().is_some() {
        return decimal::remainder(signature, true);
    }
    signature.is_uniform(2).then_some(())?;
    macro_rules! integral {
        ($T:ty, $Java:ty) => {
            division(signature, |a: $T, b| {
                let (remainder, b) = (a.wrapping_rem(b) as $Java, b as $Java);
                Some(if remainder < 0 {
                    remainder.wrapping_add(b).wrapping_rem(b)
                } else {
                    remainder
                } as $T)
            })
        };
    }
    Some(match signature.result {
        DataType::Byte => integral!(i8, i32),
        DataType::Short => integral!(i16, i32),
        DataType::Int => integral!(i32, i32),
        DataType::Long => integral!(i64, i64),
        other => match_floating!(other, T => division(signature, |a: T, b| {
            let remainder = a % b;
            Some(if remainder < 0.0 { (remainder + b) % b } else { remainder })
        })),
    })
}
