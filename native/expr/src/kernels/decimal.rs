//! Decimal arithmetic. Each kernel computes the exact result, rounds it half up to the result's
//! scale, and checks it against the result's precision. The result type in the plan already
//! reflects `spark.sql.decimalOperations.allowPrecisionLoss`.
//!
//! `p1`, `s1`, `p2` and `s2` are the precisions and scales of the left and right operands.

use arrow_buffer::i256;
use bellows_plan::{DataType, EvalMode, PhysicalType};

use crate::descriptor::{Descriptor, Intrinsic, function};

use crate::function::{ArgEvaluation, Function, Signature};
use crate::vector::{KernelOutput, Vector, map1, map2, try_map1, try_map2};

pub const FUNCTIONS: &[Descriptor] = &[
    function("check_overflow_in_sum", check_overflow_in_sum),
    function("decimal_divide_with_overflow_check", divide_with_overflow_check),
    function("make_decimal", make_decimal).intrinsic(Intrinsic::MakeDecimal),
    function("unscaled_value", unscaled_value).intrinsic(Intrinsic::UnscaledValue),
];

/// Ten to a power of at most 38.
pub const fn pow10(exponent: u8) -> i128 {
    10i128.pow(exponent as u32)
}

/// Ten to a power of at most 76.
fn wide_pow10(exponent: u8) -> i256 {
    i256::from_i128(10).wrapping_pow(exponent.into())
}

/// How to convert an unscaled value to a decimal type: a change of scale, and then a check for
/// overflow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rescale {
    /// The number of zeros to append or, if negative, the number of digits to round away.
    pub shift: i16,
    /// The precision to check the result against, or `None` if every value fits.
    pub check: Option<u8>,
}

impl Rescale {
    /// Converts from values that have at most `digits` digits, `scale` of them after the point.
    pub fn new(digits: u8, scale: u8, (precision, new_scale): (u8, u8)) -> Self {
        let shift = i16::from(new_scale) - i16::from(scale);
        // Rounding can carry into one more digit.
        let new_digits = i16::from(digits) + shift + i16::from(shift < 0);
        Self { shift, check: (new_digits > precision.into()).then_some(precision) }
    }

    /// The conversion as a function that returns `None` on overflow. The shift must be at most 38
    /// digits.
    pub fn for_i128(self) -> impl Fn(i128) -> Option<i128> + Copy {
        let factor = pow10(self.shift.unsigned_abs() as u8);
        let result_limit = pow10(self.check.unwrap_or(DataType::MAX_PRECISION));
        // When scaling up, check the input against `ceil(result_limit / factor)` instead of
        // checking the result, so that the product cannot overflow.
        let limit =
            if self.shift > 0 { (result_limit + factor - 1) / factor } else { result_limit };
        let limit = limit.unsigned_abs();
        move |value| match self.shift {
            0.. => (value.unsigned_abs() < limit).then(|| value.wrapping_mul(factor)),
            _ => {
                Some(divide_half_up(value, factor)).filter(|rounded| rounded.unsigned_abs() < limit)
            }
        }
    }

    /// Like [`Self::for_i128`], for 256-bit values and larger shifts.
    fn for_i256(self) -> impl Fn(i256) -> Option<i128> + Copy {
        let factor = wide_pow10(self.shift.unsigned_abs() as u8);
        let check_precision = precision_checker(self.check.unwrap_or(DataType::MAX_PRECISION));
        move |value| {
            check_precision(
                if self.shift >= 0 {
                    value.checked_mul(factor)?
                } else {
                    wide_divide_half_up(value, factor)
                }
                .to_i128()?,
            )
        }
    }
}

/// Returns a function that rejects values of more than `precision` digits.
fn precision_checker(precision: u8) -> impl Fn(i128) -> Option<i128> + Copy {
    let limit = pow10(precision).unsigned_abs();
    move |value| (value.unsigned_abs() < limit).then_some(value)
}

/// Divides, and rounds ties away from zero. `divisor` must not be zero.
pub fn divide_half_up(dividend: i128, divisor: i128) -> i128 {
    let (a, b) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    // A 128-bit division is a slow library call, and most values fit 64 bits.
    let quotient = match (u64::try_from(a), u64::try_from(b)) {
        (Ok(a), Ok(b)) => (a / b).into(),
        _ => a / b,
    };
    let remainder = a - quotient * b;
    let rounded = (quotient + u128::from(remainder >= b - remainder)) as i128;
    if (dividend < 0) == (divisor < 0) { rounded } else { rounded.wrapping_neg() }
}

fn wide_divide_half_up(dividend: i256, divisor: i256) -> i256 {
    let (a, b) = (dividend.wrapping_abs(), divisor.wrapping_abs());
    let quotient = a.wrapping_div(b);
    let remainder = a.wrapping_sub(quotient.wrapping_mul(b));
    let rounded = if remainder >= b.wrapping_sub(remainder) {
        quotient.wrapping_add(i256::ONE)
    } else {
        quotient
    };
    if dividend.is_negative() == divisor.is_negative() { rounded } else { rounded.wrapping_neg() }
}

/// Converts a vector of integers or decimals to 128-bit values.
pub fn widen(vector: &Vector, physical: PhysicalType) -> Vector {
    let array = match physical {
        PhysicalType::I8 => map1::<i8, _>(vector, i128::from).array,
        PhysicalType::I16 => map1::<i16, _>(vector, i128::from).array,
        PhysicalType::I32 => map1::<i32, _>(vector, i128::from).array,
        PhysicalType::I64 => map1::<i64, _>(vector, i128::from).array,
        _ => vector.array.clone(),
    };
    Vector { array, constant: vector.constant }
}

/// Converts a 128-bit result to `physical`. A value that does not fit wraps.
pub fn narrow(computed: KernelOutput, physical: PhysicalType) -> KernelOutput {
    let vector = Vector::column(computed.array);
    let array = match physical {
        PhysicalType::I8 => map1(&vector, |value: i128| value as i8).array,
        PhysicalType::I16 => map1(&vector, |value: i128| value as i16).array,
        PhysicalType::I32 => map1(&vector, |value: i128| value as i32).array,
        PhysicalType::I64 => map1(&vector, |value: i128| value as i64).array,
        _ => vector.array,
    };
    KernelOutput { array, failed: computed.failed }
}

/// Wraps a binary kernel on 128-bit values, so that it takes and returns the signature's physical
/// types.
fn in_128_bits<K: Fn(&[Vector], usize) -> KernelOutput>(
    signature: &Signature,
    kernel: K,
) -> impl Fn(&[Vector], usize) -> KernelOutput + use<K> {
    let (left, right, result) =
        (signature.args[0].physical(), signature.args[1].physical(), signature.result.physical());
    move |args, rows| narrow(kernel(&[widen(&args[0], left), widen(&args[1], right)], rows), result)
}

/// The `(precision, scale)` of both arguments, if they are decimals.
fn operands(signature: &Signature) -> Option<((u8, u8), (u8, u8))> {
    let [left, right] = signature.args else { return None };
    Some((left.as_decimal()?, right.as_decimal()?))
}

fn is_all_64_bit(signature: &Signature) -> bool {
    signature
        .args
        .iter()
        .chain([signature.result])
        .all(|data_type| data_type.physical() == PhysicalType::I64)
}

pub fn add(signature: &Signature) -> Option<Function> {
    add_or_subtract(signature, 1)
}

pub fn subtract(signature: &Signature) -> Option<Function> {
    add_or_subtract(signature, -1)
}

/// Binds addition (`sign` is 1) or subtraction (-1).
fn add_or_subtract(signature: &Signature, sign: i128) -> Option<Function> {
    let ((p1, s1), (p2, s2)) = operands(signature)?;
    let scale = s1.max(s2);
    // The exact result has the longer integer part, the larger scale, and a digit for the carry.
    let rescale =
        Rescale::new((p1 - s1).max(p2 - s2) + scale + 1, scale, signature.result.as_decimal()?);
    let (f1, f2) = (pow10(scale - s1), sign * pow10(scale - s2));
    Some(match rescale {
        Rescale { shift: 0, check: None } if is_all_64_bit(signature) => {
            Function::new(move |args, rows| {
                map2(args, rows, |a: i64, b| {
                    a.wrapping_mul(f1 as i64).wrapping_add(b.wrapping_mul(f2 as i64))
                })
            })
        }
        Rescale { shift: 0, check: None } => {
            Function::new(in_128_bits(signature, move |args, rows| {
                map2(args, rows, |a: i128, b| a.wrapping_mul(f1).wrapping_add(b.wrapping_mul(f2)))
            }))
        }
        _ => {
            let exact_i128 =
                move |a: i128, b: i128| a.checked_mul(f1)?.checked_add(b.checked_mul(f2)?);
            let exact_i256 = move |a, b| wide_product(a, f1).wrapping_add(wide_product(b, f2));
            rescaling_kernel(signature, rescale, exact_i128, exact_i256)
        }
    })
}

pub fn multiply(signature: &Signature) -> Option<Function> {
    let ((p1, s1), (p2, s2)) = operands(signature)?;
    Some(match Rescale::new(p1 + p2, s1 + s2, signature.result.as_decimal()?) {
        Rescale { shift: 0, check: None } if is_all_64_bit(signature) => {
            Function::new(|args, rows| map2(args, rows, i64::wrapping_mul))
        }
        Rescale { shift: 0, check: None } => {
            Function::new(in_128_bits(signature, |args, rows| map2(args, rows, i128::wrapping_mul)))
        }
        rescale => rescaling_kernel(signature, rescale, i128::checked_mul, wide_product),
    })
}

fn wide_product(a: i128, b: i128) -> i256 {
    i256::from_i128(a).wrapping_mul(i256::from_i128(b))
}

/// Builds a kernel that computes an exact result and rescales it. `exact_i128` is tried first, and
/// `exact_i256` is used if that overflows.
fn rescaling_kernel(
    signature: &Signature,
    rescale: Rescale,
    exact_i128: impl Fn(i128, i128) -> Option<i128> + Send + Sync + 'static,
    exact_i256: impl Fn(i128, i128) -> i256 + Send + Sync + 'static,
) -> Function {
    let rescale_i128 =
        (rescale.shift.abs() <= DataType::MAX_PRECISION.into()).then(|| rescale.for_i128());
    let rescale_i256 = rescale.for_i256();
    let compute_row = move |a, b| match (exact_i128(a, b), rescale_i128) {
        (Some(exact), Some(rescale)) => rescale(exact),
        _ => rescale_i256(exact_i256(a, b)),
    };
    Function::new(in_128_bits(signature, move |args, rows| try_map2(args, rows, &compute_row)))
        .throwing_if(signature.is_ansi() && rescale.check.is_some())
}

/// Returns a function that divides one row's values, and whether the quotient can overflow the
/// result's type.
fn quotient(signature: &Signature) -> Option<(impl Fn(i128, i128) -> Option<i128> + use<>, bool)> {
    let ((p1, s1), (_, s2)) = operands(signature)?;
    let (precision, scale) = signature.result.as_decimal()?;
    // To get the result's scale, the quotient of the unscaled values must be multiplied by
    // `10^(scale + s2 - s1)`. If that exponent is negative, the divisor is scaled up instead of the
    // dividend.
    let (dividend_shift, divisor_shift) =
        ((scale + s2).saturating_sub(s1), s1.saturating_sub(scale + s2));
    let narrow_factor = (dividend_shift <= DataType::MAX_PRECISION && divisor_shift == 0)
        .then(|| pow10(dividend_shift));
    let (dividend_factor, divisor_factor, check_precision) =
        (wide_pow10(dividend_shift), pow10(divisor_shift), precision_checker(precision));
    let compute_row =
        move |a: i128, b: i128| match narrow_factor.and_then(|factor| a.checked_mul(factor)) {
            _ if b == 0 => None,
            Some(a) => check_precision(divide_half_up(a, b)),
            // If the scaled dividend overflows 256 bits, the quotient has over 38 digits.
            None => check_precision(
                wide_divide_half_up(
                    i256::from_i128(a).checked_mul(dividend_factor)?,
                    wide_product(b, divisor_factor),
                )
                .to_i128()?,
            ),
        };
    Some((compute_row, p1 + dividend_shift > precision))
}

fn division(
    signature: &Signature,
    can_overflow: bool,
    compute_row: impl Fn(i128, i128) -> Option<i128> + Send + Sync + 'static,
) -> Function {
    Function::evaluating(
        ArgEvaluation::DivisorFirst,
        in_128_bits(signature, move |args, rows| try_map2(args, rows, &compute_row)),
    )
    .throwing_if(signature.is_ansi() && (can_overflow || !signature.has_safe_divisor()))
}

pub fn divide(signature: &Signature) -> Option<Function> {
    let (compute_row, can_overflow) = quotient(signature)?;
    Some(division(signature, can_overflow, compute_row))
}

/// Returns a function that brings both operands to the larger of their scales.
fn scale_aligner(s1: u8, s2: u8) -> impl Fn(i128, i128) -> (i256, i256) {
    let (f1, f2) = (pow10(s2.saturating_sub(s1)), pow10(s1.saturating_sub(s2)));
    move |a, b| (wide_product(a, f1), wide_product(b, f2))
}

/// Binds `div`. The integer part of the quotient must fit 38 digits, and then wraps to a `BIGINT`
/// in every mode.
pub fn integral_divide(signature: &Signature) -> Option<Function> {
    let ((p1, s1), (_, s2)) = operands(signature)?;
    (*signature.result == DataType::Long).then_some(())?;
    let (align, check_precision) =
        (scale_aligner(s1, s2), precision_checker(DataType::MAX_PRECISION));
    Some(division(signature, p1 - s1 + s2 > DataType::MAX_PRECISION, move |a, b| {
        let (a, b) = align(a, b);
        check_precision(a.checked_div(b)?.to_i128()?)
    }))
}

/// `%`, or `pmod` if `positive`.
pub fn remainder(signature: &Signature, positive: bool) -> Option<Function> {
    let ((_, s1), (_, s2)) = operands(signature)?;
    let (precision, scale) = signature.result.as_decimal()?;
    (scale == s1.max(s2)).then_some(())?;
    let (align, check_precision) = (scale_aligner(s1, s2), precision_checker(precision));
    // Only `pmod` can overflow: the result's type is no wider than the dividend's, and adding the
    // divisor to a negative remainder can exceed that.
    Some(division(signature, positive, move |a, b| {
        let (a, b) = align(a, b);
        let remainder = a.checked_rem(b)?;
        check_precision(
            if positive && remainder.is_negative() {
                remainder.wrapping_add(b).wrapping_rem(b)
            } else {
                remainder
            }
            .to_i128()?,
        )
    }))
}

/// Also fails the rows where `total` is null, because a null total means that the sum overflowed.
fn failing_on_null(total: &Vector, rows: usize, computed: KernelOutput) -> KernelOutput {
    let overflowed = !&total.valid_rows(rows);
    let failed = computed.failed.map_or_else(|| overflowed.clone(), |failed| &failed | &overflowed);
    KernelOutput { array: computed.array, failed: Some(failed) }
}

/// Spark's `DecimalDivideWithOverflowCheck`, the last step of a decimal `avg`.
pub fn divide_with_overflow_check(signature: &Signature) -> Option<Function> {
    let (compute_row, _) = quotient(signature)?;
    let kernel = in_128_bits(signature, move |args, rows| {
        failing_on_null(&args[0], rows, try_map2(args, rows, &compute_row))
    });
    Some(Function::evaluating(ArgEvaluation::All, kernel).throwing_if(signature.is_ansi()))
}

/// Spark's `CheckOverflowInSum`, the last step of a decimal `sum`. Only a 128-bit total can exceed
/// its precision without already being null.
pub fn check_overflow_in_sum(signature: &Signature) -> Option<Function> {
    let (precision, _) = signature.result.as_decimal().filter(|_| signature.is_uniform(1))?;
    let (is_wide, check_precision) =
        (signature.result.physical() == PhysicalType::I128, precision_checker(precision));
    let kernel = move |args: &[Vector], rows| {
        let checked = if is_wide {
            try_map1(&args[0], check_precision)
        } else {
            args[0].array.clone().into()
        };
        failing_on_null(&args[0], rows, checked)
    };
    Some(Function::new(kernel).throwing_if(signature.is_ansi()))
}

pub fn unscaled_value(signature: &Signature) -> Option<Function> {
    let ([DataType::Decimal { .. }], DataType::Long) = (signature.args, signature.result) else {
        return None;
    };
    is_all_64_bit(signature).then(|| Function::new(|args, _| args[0].array.clone().into()))
}

pub fn make_decimal(signature: &Signature) -> Option<Function> {
    let ([DataType::Long], DataType::Decimal { precision, .. }) =
        (signature.args, signature.result)
    else {
        return None;
    };
    let check_precision = precision_checker(*precision);
    let kernel = move |args: &[Vector], _| {
        try_map1(&args[0], |value: i64| check_precision(value.into()).map(|_| value))
    };
    is_all_64_bit(signature)
        .then(|| Function::new(kernel).throwing_if(signature.mode == EvalMode::Ansi))
}
