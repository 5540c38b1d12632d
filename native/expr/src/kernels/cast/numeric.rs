//! Casts among booleans, integers, decimals and floating-point numbers.

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use bellows_plan::{DataType, EvalMode, PhysicalType};
use bellows_vector::{match_native, primitive};
use num_traits::AsPrimitive;

use crate::fault::nullify;

use crate::function::{Function, Signature};
use crate::kernels::decimal::{Rescale, narrow, pow10, widen};
use crate::kernels::float_digits::Digits;
use crate::kernels::rounding::{DoubleRounder, Rounding};
use crate::kernels::{match_floating, match_integral};
use crate::vector::{KernelOutput, Vector, boolean, map1, try_map1};

pub fn bind(from: &DataType, to: &DataType, signature: &Signature) -> Option<Function> {
    let mode = signature.mode;
    let is_number = |data_type: &DataType| data_type.is_integral() || data_type.is_floating();
    match (from, to) {
        (DataType::Boolean, _) if is_number(to) => from_boolean(to),
        (DataType::Boolean, DataType::Decimal { .. }) => boolean_to_decimal(to, mode),
        (DataType::Float | DataType::Double, DataType::Decimal { .. }) => {
            floating_to_decimal(from, signature)
        }
        (_, DataType::Boolean) if is_number(from) || from.as_decimal().is_some() => {
            to_boolean(from)
        }
        (DataType::Decimal { precision, scale }, DataType::Decimal { .. }) => {
            to_decimal(from, *precision, *scale, to, mode)
        }
        (DataType::Decimal { scale, .. }, _) if to.is_integral() => {
            decimal_to_integral(from, *scale, to, mode)
        }
        (DataType::Decimal { scale, .. }, _) => decimal_to_floating(from, *scale, to),
        (_, DataType::Decimal { .. }) if from.is_integral() => {
            to_decimal(from, from.integral_digits()?, 0, to, mode)
        }
        _ if from.is_integral() && to.is_integral() => between_integrals(from, to, mode),
        _ if from.is_integral() => {
            Some(match_integral!(from, A => match_floating!(to, R => convert(|a: A| a as R))))
        }
        _ if to.is_integral() => floating_to_integral(from, to, mode),
        _ => Some(match_floating!(from, A => match_floating!(to, R => convert(|a: A| a as R)))),
    }
}

fn convert<A: bellows_vector::Native, R: bellows_vector::Native>(
    f: impl Fn(A) -> R + Send + Sync + 'static,
) -> Function {
    Function::new(move |args, _| map1(&args[0], &f))
}

fn from_boolean(to: &DataType) -> Option<Function> {
    match_native!(to.physical(), R => Some(Function::new(|args, _| zero_or_one::<R>(&args[0]).array.into())), _ => None)
}

fn zero_or_one<R: bellows_vector::Native + From<bool>>(arg: &Vector) -> Vector {
    let values: Vec<R> = arg.array.as_boolean().values().iter().map(R::from).collect();
    Vector::column(primitive(values, arg.array.nulls().cloned()))
}

fn boolean_to_decimal(to: &DataType, mode: EvalMode) -> Option<Function> {
    let (rescale, target) = (Rescale::new(1, 0, to.as_decimal()?), to.physical());
    let convert_value = rescale.for_i128();
    let kernel = move |args: &[Vector], _| {
        narrow(try_map1(&zero_or_one::<i128>(&args[0]), convert_value), target)
    };
    Some(Function::new(kernel).throwing_if(mode == EvalMode::Ansi && rescale.check.is_some()))
}

/// A float is widened to a double first. NaN and the infinities return null, even in ANSI mode.
fn floating_to_decimal(from: &DataType, signature: &Signature) -> Option<Function> {
    let ((precision, scale), target) =
        (signature.result.as_decimal()?, signature.result.physical());
    let rounder = DoubleRounder::new(signature, Rounding::HalfUp, scale.into())?;
    let limit = pow10(precision);
    let convert = move |value: f64| {
        let Digits { significand, exponent } =
            rounder.round(Some(value).filter(|value| value.is_finite())?)?;
        let magnitude = 10i128
            .checked_pow((exponent + i32::from(scale)) as u32)?
            .checked_mul(significand.into())?;
        (magnitude < limit).then_some(if value < 0.0 { -magnitude } else { magnitude })
    };
    let function = match_floating!(from, A => Function::new(move |args, rows| {
        let KernelOutput { array, failed } = narrow(try_map1(&args[0], |value: A| convert(value.as_())), target);
        // `convert` also fails on NaN and the infinities. Make those rows null instead.
        let Some(failed) = failed else { return array.into() };
        let values = args[0].values::<A>();
        let finite = BooleanBuffer::collect_bool(rows, |row| values[row].is_finite());
        KernelOutput { array: nullify(&array, !&finite), failed: Some(&failed & &finite) }
    }));
    Some(rounder.printer.handle_failures(function, signature.is_ansi()))
}

fn to_boolean(from: &DataType) -> Option<Function> {
    match_native!(from.physical(), A => Some(Function::new(|args, rows| {
        let values = args[0].values::<A>();
        boolean(BooleanBuffer::collect_bool(rows, |row| values[row] != A::default()), args[0].nulls(rows)).into()
    })), _ => None)
}

fn between_integrals(from: &DataType, to: &DataType, mode: EvalMode) -> Option<Function> {
    if mode == EvalMode::Legacy || from.physical().width() < to.physical().width() {
        return Some(match_integral!(from, A => match_integral!(to, R => convert(|a: A| a as R))));
    }
    let function = match_integral!(from, A => match_integral!(to, R => {
        Function::new(|args, _| try_map1(&args[0], |a: A| num_traits::cast::<A, R>(a)))
    }));
    Some(function.throwing_if(mode == EvalMode::Ansi))
}

/// In legacy mode, Java saturates to the range of `int` or `long`, and then wraps to any narrower
/// type. In the other modes, Spark checks the range with doubles, so 2^63 passes the check and
/// becomes the largest `BIGINT`.
fn floating_to_integral(from: &DataType, to: &DataType, mode: EvalMode) -> Option<Function> {
    Some(match_floating!(from, A => match_integral!(to, R => match mode {
        EvalMode::Legacy if *to == DataType::Long => convert(|a: A| a as R),
        EvalMode::Legacy => convert(|a: A| a as i32 as R),
        _ => {
            let fits = |a: f64| a.floor() <= R::MAX as f64 && a.ceil() >= R::MIN as f64;
            Function::new(move |args, _| try_map1(&args[0], |a: A| fits(a.as_()).then_some(a as R)))
                .throwing_if(mode == EvalMode::Ansi)
        }
    })))
}

/// Casts an integer or a decimal, whose type has the given `digits` and `scale`, to a decimal.
fn to_decimal(
    from: &DataType,
    digits: u8,
    scale: u8,
    to: &DataType,
    mode: EvalMode,
) -> Option<Function> {
    let rescale = Rescale::new(digits, scale, to.as_decimal()?);
    let (source, target) = (from.physical(), to.physical());
    Some(match (rescale, source, target) {
        (Rescale { shift: 0, check: None }, ..) if source == target => {
            Function::new(|args, _| args[0].array.clone().into())
        }
        (Rescale { shift: shift @ 0.., check: None }, PhysicalType::I32, PhysicalType::I64) => {
            let factor = pow10(shift as u8) as i64;
            convert(move |a: i32| i64::from(a).wrapping_mul(factor))
        }
        (Rescale { shift: shift @ 0.., check: None }, PhysicalType::I64, PhysicalType::I64) => {
            let factor = pow10(shift as u8) as i64;
            convert(move |a: i64| a.wrapping_mul(factor))
        }
        _ => {
            let convert_value = rescale.for_i128();
            Function::new(move |args, _| {
                narrow(try_map1(&widen(&args[0], source), convert_value), target)
            })
            .throwing_if(mode == EvalMode::Ansi && rescale.check.is_some())
        }
    })
}

/// Truncates the fraction. In legacy mode, a value that is out of range wraps.
fn decimal_to_integral(
    from: &DataType,
    scale: u8,
    to: &DataType,
    mode: EvalMode,
) -> Option<Function> {
    let (source, target, factor) = (from.physical(), to.physical(), pow10(scale));
    let (min, max) =
        if mode == EvalMode::Legacy { (i128::MIN, i128::MAX) } else { to.integer_range()? };
    let (_, max_unscaled) = from.integer_range()?;
    let can_overflow = max_unscaled / factor > max;
    let truncate = move |a: i128| Some(a / factor).filter(|integer| (min..=max).contains(integer));
    let kernel =
        move |args: &[Vector], _| narrow(try_map1(&widen(&args[0], source), truncate), target);
    Some(Function::new(kernel).throwing_if(mode == EvalMode::Ansi && can_overflow))
}

/// Returns the nearest floating-point value, as `BigDecimal` does. A single division gives that
/// only if both operands convert exactly, so other values are printed and parsed.
fn decimal_to_floating(from: &DataType, scale: u8, to: &DataType) -> Option<Function> {
    let source = from.physical();
    Some(match_floating!(to, R => {
        let divisor = pow10(scale) as R;
        // Unscaled values below this convert exactly. It is 0 if the divisor itself is inexact.
        let exact_below = if divisor as i128 == pow10(scale) { 1u128 << R::MANTISSA_DIGITS } else { 0 };
        Function::new(move |args, _| map1(&widen(&args[0], source), |a: i128| match a.unsigned_abs() < exact_below {
            true => a as i64 as R / divisor,
            false => format!("{a}e-{scale}").parse().expect("an integer with an exponent is a number"),
        }))
    }))
}
