//! Decimal arithmetic: the exact result, rounded half up to the result's scale and checked against
//! its precision. The plan's result type already reflects Spark's precision-loss setting.

use arrow_buffer::i256;
use bellows_plan::{DataType, EvalMode, Physical};

use crate::descriptor::{Descriptor, Intrinsic, function};

use crate::function::{Function, Reach, Signature};
use crate::vector::{Computed, Vector, map1, map2, try_map1, try_map2};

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

/// The change from an unscaled value with a given number of digits and scale to a decimal type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rescale {
    /// Digits to append or, if negative, to round away.
    pub shift: i16,
    /// The target's precision, or `None` if every value fits.
    pub check: Option<u8>,
}

impl Rescale {
    pub fn new(digits: u8, scale: u8, (precision, new_scale): (u8, u8)) -> Self {
        let shift = i16::from(new_scale) - i16::from(scale);
        // Rounding can carry into one more digit.
        let new_digits = i16::from(digits) + shift + i16::from(shift < 0);
        Self { shift, check: (new_digits > precision.into()).then_some(precision) }
    }

    /// The change as a function, for a shift of at most 38 digits.
    pub fn narrow(self) -> impl Fn(i128) -> Option<i128> + Copy {
        let factor = pow10(self.shift.unsigned_abs() as u8);
        let limit = pow10(self.check.unwrap_or(DataType::MAX_PRECISION));
        let limit =
            if self.shift > 0 { (limit + factor - 1) / factor } else { limit }.unsigned_abs();
        move |value| match self.shift {
            0.. => (value.unsigned_abs() < limit).then(|| value.wrapping_mul(factor)),
            _ => {
                Some(divide_half_up(value, factor)).filter(|rounded| rounded.unsigned_abs() < limit)
            }
        }
    }

    fn wide(self) -> impl Fn(i256) -> Option<i128> + Copy {
        let factor = wide_pow10(self.shift.unsigned_abs() as u8);
        let fit = fit(self.check.unwrap_or(DataType::MAX_PRECISION));
        move |value| {
            fit(if self.shift >= 0 {
                value.checked_mul(factor)?
            } else {
                wide_divide_half_up(value, factor)
            }
            .to_i128()?)
        }
    }
}

/// Passes values of at most `precision` digits.
fn fit(precision: u8) -> impl Fn(i128) -> Option<i128> + Copy {
    let limit = pow10(precision).unsigned_abs();
    move |value| (value.unsigned_abs() < limit).then_some(value)
}

/// `divisor` is not zero.
pub fn divide_half_up(dividend: i128, divisor: i128) -> i128 {
    let (a, b) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    // A 128-bit division is a library call, and most values are small.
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

/// An integer or decimal vector in the 128-bit layout.
pub fn widen(vector: &Vector, physical: Physical) -> Vector {
    let array = match physical {
        Physical::I8 => map1::<i8, _>(vector, i128::from).array,
        Physical::I16 => map1::<i16, _>(vector, i128::from).array,
        Physical::I32 => map1::<i32, _>(vector, i128::from).array,
        Physical::I64 => map1::<i64, _>(vector, i128::from).array,
        _ => vector.array.clone(),
    };
    Vector { array, constant: vector.constant }
}

/// A 128-bit result in the layout of its type, wrapping if it does not fit.
pub fn narrow(computed: Computed, physical: Physical) -> Computed {
    let vector = Vector::column(computed.array);
    let array = match physical {
        Physical::I8 => map1(&vector, |value: i128| value as i8).array,
        Physical::I16 => map1(&vector, |value: i128| value as i16).array,
        Physical::I32 => map1(&vector, |value: i128| value as i32).array,
        Physical::I64 => map1(&vector, |value: i128| value as i64).array,
        _ => vector.array,
    };
    Computed { array, failed: computed.failed }
}

/// Adapts a kernel on 128-bit values to the signature's layouts.
fn in_128_bits<K: Fn(&[Vector], usize) -> Computed>(
    signature: &Signature,
    kernel: K,
) -> impl Fn(&[Vector], usize) -> Computed + use<K> {
    let (left, right, result) =
        (signature.args[0].physical(), signature.args[1].physical(), signature.result.physical());
    move |args, rows| narrow(kernel(&[widen(&args[0], left), widen(&args[1], right)], rows), result)
}

fn operands(signature: &Signature) -> Option<((u8, u8), (u8, u8))> {
    let [left, right] = signature.args else { return None };
    Some((left.as_decimal()?, right.as_decimal()?))
}

fn is_all_64_bit(signature: &Signature) -> bool {
    signature
        .args
        .iter()
        .chain([signature.result])
        .all(|data_type| data_type.physical() == Physical::I64)
}

pub fn add(signature: &Signature) -> Option<Function> {
    sum(signature, 1)
}

pub fn subtract(signature: &Signature) -> Option<Function> {
    sum(signature, -1)
}

fn sum(signature: &Signature, sign: i128) -> Option<Function> {
    let ((p1, s1), (p2, s2)) = operands(signature)?;
    let scale = s1.max(s2);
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
            let narrow = move |a: i128, b: i128| a.checked_mul(f1)?.checked_add(b.checked_mul(f2)?);
            let wide = move |a, b| wide_product(a, f1).wrapping_add(wide_product(b, f2));
            rounded(signature, rescale, narrow, wide)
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
        rescale => rounded(signature, rescale, i128::checked_mul, wide_product),
    })
}

fn wide_product(a: i128, b: i128) -> i256 {
    i256::from_i128(a).wrapping_mul(i256::from_i128(b))
}

/// Rescales an exact result, which `narrow` gives if it fits 128 bits and `wide` otherwise.
fn rounded(
    signature: &Signature,
    rescale: Rescale,
    narrow: impl Fn(i128, i128) -> Option<i128> + Send + Sync + 'static,
    wide: impl Fn(i128, i128) -> i256 + Send + Sync + 'static,
) -> Function {
    let rescale_narrow =
        (rescale.shift.abs() <= DataType::MAX_PRECISION.into()).then(|| rescale.narrow());
    let rescale_wide = rescale.wide();
    let row = move |a, b| match (narrow(a, b), rescale_narrow) {
        (Some(exact), Some(rescale)) => rescale(exact),
        _ => rescale_wide(wide(a, b)),
    };
    Function::new(in_128_bits(signature, move |args, rows| try_map2(args, rows, &row)))
        .raising_if(signature.is_ansi() && rescale.check.is_some())
}

/// The quotient of two rows' values, and whether it can be too large for the result's type.
fn quotient(signature: &Signature) -> Option<(impl Fn(i128, i128) -> Option<i128> + use<>, bool)> {
    let ((p1, s1), (_, s2)) = operands(signature)?;
    let (precision, scale) = signature.result.as_decimal()?;
    // A result with less scale than the dividend scales the divisor up instead.
    let (up, down) = ((scale + s2).saturating_sub(s1), s1.saturating_sub(scale + s2));
    let narrow_factor = (up <= DataType::MAX_PRECISION && down == 0).then(|| pow10(up));
    let (up_factor, down_factor, fit) = (wide_pow10(up), pow10(down), fit(precision));
    let row = move |a: i128, b: i128| match narrow_factor.and_then(|factor| a.checked_mul(factor)) {
        _ if b == 0 => None,
        Some(a) => fit(divide_half_up(a, b)),
        // A dividend past 256 bits has a quotient past 38 digits.
        None => fit(wide_divide_half_up(
            i256::from_i128(a).checked_mul(up_factor)?,
            wide_product(b, down_factor),
        )
        .to_i128()?),
    };
    Some((row, p1 + up > precision))
}

fn division(
    signature: &Signature,
    can_overflow: bool,
    row: impl Fn(i128, i128) -> Option<i128> + Send + Sync + 'static,
) -> Function {
    Function::reaching(
        Reach::DivisorFirst,
        in_128_bits(signature, move |args, rows| try_map2(args, rows, &row)),
    )
    .raising_if(signature.is_ansi() && (can_overflow || !signature.has_safe_divisor()))
}

pub fn divide(signature: &Signature) -> Option<Function> {
    let (row, can_overflow) = quotient(signature)?;
    Some(division(signature, can_overflow, row))
}

/// Both values at the larger of their scales.
fn aligned(s1: u8, s2: u8) -> impl Fn(i128, i128) -> (i256, i256) {
    let (f1, f2) = (pow10(s2.saturating_sub(s1)), pow10(s1.saturating_sub(s2)));
    move |a, b| (wide_product(a, f1), wide_product(b, f2))
}

/// The whole part of the quotient must fit 38 digits, and then wraps to a `BIGINT` in every mode.
pub fn integral_divide(signature: &Signature) -> Option<Function> {
    let ((p1, s1), (_, s2)) = operands(signature)?;
    (*signature.result == DataType::Long).then_some(())?;
    let (align, fit) = (aligned(s1, s2), fit(DataType::MAX_PRECISION));
    Some(division(signature, p1 - s1 + s2 > DataType::MAX_PRECISION, move |a, b| {
        let (a, b) = align(a, b);
        fit(a.checked_div(b)?.to_i128()?)
    }))
}

/// `%`, or `pmod` if `positive`.
pub fn remainder(signature: &Signature, positive: bool) -> Option<Function> {
    let ((_, s1), (_, s2)) = operands(signature)?;
    let (precision, scale) = signature.result.as_decimal()?;
    (scale == s1.max(s2)).then_some(())?;
    let (align, fit) = (aligned(s1, s2), fit(precision));
    // The result's type is no wider than the dividend's, which a negative dividend's `pmod` can exceed.
    Some(division(signature, positive, move |a, b| {
        let (a, b) = align(a, b);
        let remainder = a.checked_rem(b)?;
        fit(if positive && remainder.is_negative() {
            remainder.wrapping_add(b).wrapping_rem(b)
        } else {
            remainder
        }
        .to_i128()?)
    }))
}

/// A null total means that a sum overflowed.
fn failing_on_null(total: &Vector, rows: usize, computed: Computed) -> Computed {
    let overflowed = !&total.valid(rows);
    let failed = computed.failed.map_or_else(|| overflowed.clone(), |failed| &failed | &overflowed);
    Computed { array: computed.array, failed: Some(failed) }
}

/// The last step of `avg`.
pub fn divide_with_overflow_check(signature: &Signature) -> Option<Function> {
    let (row, _) = quotient(signature)?;
    let kernel = in_128_bits(signature, move |args, rows| {
        failing_on_null(&args[0], rows, try_map2(args, rows, &row))
    });
    Some(Function::reaching(Reach::All, kernel).raising_if(signature.is_ansi()))
}

/// The last step of `sum`. Only a total of 128 bits can be too large without being null.
pub fn check_overflow_in_sum(signature: &Signature) -> Option<Function> {
    let (precision, _) = signature.result.as_decimal().filter(|_| signature.is_uniform(1))?;
    let (is_wide, fit) = (signature.result.physical() == Physical::I128, fit(precision));
    let kernel = move |args: &[Vector], rows| {
        let checked = if is_wide { try_map1(&args[0], fit) } else { args[0].array.clone().into() };
        failing_on_null(&args[0], rows, checked)
    };
    Some(Function::new(kernel).raising_if(signature.is_ansi()))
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
    let fit = fit(*precision);
    let kernel =
        move |args: &[Vector], _| try_map1(&args[0], |value: i64| fit(value.into()).map(|_| value));
    is_all_64_bit(signature)
        .then(|| Function::new(kernel).raising_if(signature.mode == EvalMode::Ansi))
}
