//! `round`, `bround`, `ceil` and `floor`.

use bellows_plan::{DataType, PhysicalType, Value};
use num_traits::AsPrimitive;

use super::decimal::{narrow, pow10, widen};
use super::float_digits::{Digits, FloatPrinter};
use super::match_floating;
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::vector::{Vector, map1, try_map1};

pub const FUNCTIONS: &[Descriptor] = &[
    function("bround", bround),
    function("ceil", ceil),
    function("floor", floor),
    function("round", round),
];

/// The modes of Java's `RoundingMode` that Spark's functions use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Ceiling,
    Floor,
}

impl Rounding {
    /// Divides, and rounds the quotient in this mode. `divisor` must be positive.
    #[inline]
    fn divide(self, dividend: i128, divisor: i128) -> i128 {
        // A 64-bit division is much faster than a 128-bit division.
        let quotient = match (i64::try_from(dividend), i64::try_from(divisor)) {
            (Ok(dividend), Ok(divisor)) => (dividend / divisor).into(),
            _ => dividend / divisor,
        };
        let remainder = dividend - quotient * divisor;
        let compared_to_half = remainder.abs().cmp(&(divisor - remainder.abs()));
        let rounds_away_from_zero = match self {
            Self::HalfUp => compared_to_half.is_ge(),
            Self::HalfEven => {
                compared_to_half.is_gt() || (compared_to_half.is_eq() && quotient & 1 == 1)
            }
            Self::Ceiling => remainder > 0,
            Self::Floor => remainder < 0,
        };
        quotient + if rounds_away_from_zero { remainder.signum() } else { 0 }
    }

    /// Rounds `digits` to `scale` decimal places. A number with no more places than that is
    /// unchanged.
    fn round_digits(self, digits: Digits, scale: i32) -> Digits {
        match -scale - digits.exponent {
            ..=0 => digits,
            dropped => Digits {
                significand: self.divide(digits.significand.into(), pow10(dropped.min(38) as u8))
                    as u64,
                exponent: -scale,
            },
        }
    }
}

/// Rounds the magnitudes of doubles as `BigDecimal.valueOf(value).setScale(scale, rounding)` does.
#[derive(Clone, Copy)]
pub struct DoubleRounder {
    pub printer: FloatPrinter,
    rounding: Rounding,
    scale: i32,
    /// `10^scale`, or NaN if a double cannot hold that exactly. NaN disables the fast path.
    factor: f64,
}

impl DoubleRounder {
    /// `rounding` must be `HalfUp` or `HalfEven`.
    pub fn new(signature: &Signature, rounding: Rounding, scale: i32) -> Option<Self> {
        let factor = if (0..=22).contains(&scale) { pow10(scale as u8) as f64 } else { f64::NAN };
        Some(Self { printer: FloatPrinter::for_jvm(signature)?, rounding, scale, factor })
    }

    /// Rounds the magnitude of `value`, which must be finite.
    ///
    /// The digits that Java prints are within one ulp of the value, so they affect the result only
    /// near a tie. Elsewhere a multiplication is enough. Returns `None` if the digits are needed
    /// and [`FloatPrinter::digits`] cannot give them.
    #[inline]
    pub fn round(self, value: f64) -> Option<Digits> {
        let scaled = value.abs() * self.factor;
        let nearest = scaled.round_ties_even();
        // The second test is that the distance from a tie exceeds a few ulps of `scaled`.
        if scaled < 1e14 && 0.5 - (scaled - nearest).abs() > scaled * 1e-15 {
            return Some(Digits { significand: nearest as u64, exponent: -self.scale });
        }
        Some(self.rounding.round_digits(self.printer.digits(value)?, self.scale))
    }
}

fn round_floating(signature: &Signature, rounding: Rounding, scale: i32) -> Option<Function> {
    let rounder = DoubleRounder::new(signature, rounding, scale)?;
    Some(match_floating!(signature.result, T => {
        let divisor: T = rounder.factor.as_();
        // A division is correctly rounded only if `T` holds both operands exactly. Otherwise the
        // digits are parsed as text.
        let exact_below = if AsPrimitive::<f64>::as_(divisor) == rounder.factor { 1 << T::MANTISSA_DIGITS } else { 0 };
        let round = move |value: T| {
            if !value.is_finite() {
                return Some(value);
            }
            let Digits { significand, exponent } = rounder.round(value.as_())?;
            let magnitude = match exponent == -scale && significand < exact_below {
                true => significand as T / divisor,
                false => format!("{significand}e{exponent}").parse().expect("digits with an exponent parse as a float"),
            };
            // A `BigDecimal` has no negative zero.
            Some(magnitude.copysign(value) + 0.0)
        };
        rounder.printer.handle_failures(Function::new(move |args, _| try_map1(&args[0], round)), false)
    }))
}

/// Rounds an integer or a decimal to `scale` places.
fn round_exact(signature: &Signature, rounding: Rounding, scale: i32) -> Option<Function> {
    let (from, to) = (&signature.args[0], signature.result);
    let old_scale = match (from.as_decimal(), to.as_decimal()) {
        (Some((_, old)), Some((_, new))) if i32::from(new) == scale.clamp(0, old.into()) => old,
        _ if from == to && from.is_integral() => 0,
        _ => return None,
    };
    let dropped = u8::try_from((i32::from(old_scale) - scale).max(0)).ok();
    let divisor = pow10(dropped.filter(|&dropped| dropped <= DataType::MAX_PRECISION)?);
    let factor = pow10((-scale).max(0) as u8);
    let round = move |value: i128| rounding.divide(value, divisor).wrapping_mul(factor);

    // On overflow, an integer wraps outside ANSI mode, but a decimal throws in every mode.
    let ((least, greatest), (min, max)) = (from.integer_range()?, to.integer_range()?);
    let throws =
        (round(least) < min || round(greatest) > max) && (signature.is_ansi() || !to.is_integral());
    let (source, target) = (from.physical(), to.physical());
    if (source, target, throws) == (PhysicalType::I64, PhysicalType::I64, false) {
        return Some(Function::new(move |args, _| {
            map1(&args[0], |value: i64| round(value.into()) as i64)
        }));
    }
    let checked =
        move |value| Some(round(value)).filter(|value| !throws || (min..=max).contains(value));
    let kernel =
        move |args: &[Vector], _| narrow(try_map1(&widen(&args[0], source), checked), target);
    Some(Function::new(kernel).throwing_if(throws))
}

/// Builds `ceil` or `floor` from a double to a `BIGINT`. NaN returns zero in every mode.
fn to_long(signature: &Signature, round: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Function {
    if !signature.is_ansi() {
        return Function::new(move |args, _| map1(&args[0], |value: f64| round(value) as i64));
    }
    let fits =
        |value: f64| value.is_nan() || (i64::MIN as f64..-(i64::MIN as f64)).contains(&value);
    Function::new(move |args, _| {
        try_map1(&args[0], |value: f64| fits(value).then(|| round(value) as i64))
    })
    .throwing_if(true)
}

fn bind(signature: &Signature, rounding: Rounding) -> Option<Function> {
    let is_to_nearest = matches!(rounding, Rounding::HalfUp | Rounding::HalfEven);
    match (signature.args, signature.literals) {
        ([DataType::Double], _) if !is_to_nearest && *signature.result == DataType::Long => {
            Some(match rounding {
                Rounding::Ceiling => to_long(signature, f64::ceil),
                _ => to_long(signature, f64::floor),
            })
        }
        ([_], _) => round_exact(signature, rounding, 0),
        // Much larger scales overflow inside `BigDecimal`, so they are left to Spark.
        ([value, DataType::Int], [_, Some(Value::Integer(scale @ -1000..=1000))]) => {
            if value.is_floating() && is_to_nearest && value == signature.result {
                round_floating(signature, rounding, *scale as i32)
            } else {
                round_exact(signature, rounding, *scale as i32)
            }
        }
        _ => None,
    }
}

pub fn round(signature: &Signature) -> Option<Function> {
    bind(signature, Rounding::HalfUp)
}

pub fn bround(signature: &Signature) -> Option<Function> {
    bind(signature, Rounding::HalfEven)
}

pub fn ceil(signature: &Signature) -> Option<Function> {
    bind(signature, Rounding::Ceiling)
}

pub fn floor(signature: &Signature) -> Option<Function> {
    bind(signature, Rounding::Floor)
}
