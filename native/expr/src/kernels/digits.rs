//! The digits that Java prints for a floating-point number.
//!
//! Spark turns a double into a decimal, and rounds it, by way of that text. From Java 19 it is the
//! shortest that reads back. Earlier versions sometimes print more digits, or other ones.

use std::fmt::LowerExp;
use std::io::Write;
use std::num::Wrapping;

use num_bigint::BigInt;
use num_traits::{Float, FromPrimitive, Num, ToPrimitive};

use crate::function::Signature;

/// The magnitude `significand` times ten to the `exponent`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Digits {
    pub significand: u64,
    pub exponent: i32,
}

/// How the JVM prints floating-point numbers.
#[derive(Clone, Copy)]
pub enum Printer {
    Before19,
    Shortest,
}

impl Printer {
    pub fn of(signature: &Signature) -> Option<Self> {
        let version: u32 = signature.option("java.specification.version")?.parse().ok()?;
        Some(if version < 19 { Self::Before19 } else { Self::Shortest })
    }

    /// The digits of a finite number, without trailing zeros.
    pub fn digits<T: Float + LowerExp>(self, value: T) -> Digits {
        if value.is_zero() {
            return Digits { significand: 0, exponent: 0 };
        }
        let mut digits = match self {
            Self::Before19 => before_19(value),
            // Java shows at least two digits, and then picks the closest two.
            Self::Shortest => match read_back(format_args!("{:e}", value.abs())) {
                Digits { significand: ..10, .. } => read_back(format_args!("{:.1e}", value.abs())),
                digits => digits,
            },
        };
        while digits.significand.is_multiple_of(10) {
            digits = Digits { significand: digits.significand / 10, exponent: digits.exponent + 1 };
        }
        digits
    }
}

/// Parses Rust's scientific notation.
fn read_back(number: std::fmt::Arguments) -> Digits {
    let mut buffer = [0; 32];
    buffer.as_mut_slice().write_fmt(number).expect("17 digits and an exponent fit");
    let text = str::from_utf8(&buffer).expect("numbers are ASCII").trim_end_matches('\0');
    let (mantissa, exponent) = text.split_once('e').expect("the notation has an exponent");
    let exponent: i32 = exponent.parse().expect("the exponent is an integer");
    let start = Digits { significand: 0, exponent: exponent + 1 };
    mantissa.bytes().filter(u8::is_ascii_digit).fold(start, |digits, byte| Digits {
        significand: digits.significand * 10 + u64::from(byte - b'0'),
        exponent: digits.exponent - 1,
    })
}

/// A product `factor * 5^fives * 2^twos`.
#[derive(Clone, Copy)]
struct Product {
    factor: u64,
    fives: i32,
    twos: i32,
}

impl Product {
    fn evaluate<N: Num + Clone + FromPrimitive>(self) -> N {
        let power = |base, exponent: i32| num_traits::pow(small::<N>(base), exponent as usize);
        small::<N>(self.factor) * power(5, self.fives) * power(2, self.twos)
    }
}

fn small<N: FromPrimitive>(value: u64) -> N {
    N::from_u64(value).expect("the type was chosen to fit")
}

/// The bits in a power of five, as far as they decide which width of integer Java works in.
fn bits_in_power_of_five(exponent: i32) -> i32 {
    (f64::from(exponent) * 5f64.log2()).ceil() as i32
}

fn before_19<T: Float>(value: T) -> Digits {
    let (mantissa, unit, _) = value.integer_decode();
    // `integer_decode` doubles the mantissa of a subnormal number.
    let (mantissa, unit) = if value.is_normal() {
        (mantissa, i32::from(unit))
    } else {
        (mantissa / 2, i32::from(unit) + 1)
    };
    let (odd, low_bit) =
        (mantissa >> mantissa.trailing_zeros(), unit + mantissa.trailing_zeros() as i32);
    let high_bit = unit + mantissa.ilog2() as i32;

    // A whole number that fits a `long` is printed in full, less the digits well below its precision.
    if low_bit >= 0 && high_bit <= 62 {
        let exponent = (1u64 << (unit - 2).max(0)).ilog10();
        let step = 10u64.pow(exponent);
        return Digits {
            significand: ((odd << low_bit) + step / 2) / step,
            exponent: exponent as i32,
        };
    }

    // Java's estimate of the decimal exponent, from a tangent to the logarithm at 1.5.
    let fraction = mantissa as f64 / (1u64 << mantissa.ilog2()) as f64;
    let estimate = (fraction - 1.5) * 0.289_529_654
        + 0.176_091_259
        + f64::from(high_bit) * std::f64::consts::LOG10_2;
    let exponent = estimate.floor() as i32;

    // The value and half the gap to its neighbours, both over ten to the exponent. At a power of
    // two the gap below is the smaller, and Java uses it on both sides.
    let margin_bit = unit - 1 - i32::from(odd == 1);
    let least = low_bit.min(margin_bit).min(exponent);
    let numerator = Product { factor: odd, fives: (-exponent).max(0), twos: low_bit - least };
    let margin = Product { factor: 1, twos: margin_bit - least, ..numerator };
    let denominator = Product { factor: 1, fives: exponent.max(0), twos: exponent - least };

    let bits = (odd.ilog2() as i32 + 1 + numerator.twos + bits_in_power_of_five(numerator.fives))
        .max(denominator.twos + 1 + bits_in_power_of_five(denominator.fives + 1));
    let terms = [numerator, denominator, margin];
    match bits {
        ..32 => generate::<Wrapping<i32>>(terms, exponent, false),
        32..64 => generate::<Wrapping<i64>>(terms, exponent, false),
        64..120 => generate::<i128>(terms, exponent, true),
        _ => generate::<BigInt>(terms, exponent, true),
    }
}

/// Steele and White's free-format printing. The overflows of Java's 32-bit and 64-bit versions
/// show in the digits, and only its unbounded version counts the upper boundary as `inclusive`.
fn generate<N: Num + Clone + Ord + FromPrimitive + ToPrimitive>(
    terms: [Product; 3],
    estimate: i32,
    inclusive: bool,
) -> Digits {
    let [mut rest, denominator, mut margin] = terms.map(Product::evaluate::<N>);
    let whole = denominator.clone() * small(10);
    let mut digits = Digits { significand: 0, exponent: estimate + 1 };
    loop {
        let is_first = digits.exponent > estimate;
        let digit = rest.clone() / denominator.clone();
        rest = (rest - digit.clone() * denominator.clone()) * small(10);
        margin = margin * small(10);
        digits.significand = digits.significand * 10 + digit.to_u64().unwrap_or(0);
        digits.exponent -= 1;

        let overflowed = !is_first && margin <= N::zero();
        let upper = rest.clone() + margin.clone();
        let may_round_down = overflowed || rest < margin;
        let may_round_up = overflowed || upper > whole || (inclusive && upper == whole);
        // Scientific notation has at least two digits.
        let leading = estimate - i32::from(digits.significand == 0 && !may_round_up);
        if (is_first && !(-3..8).contains(&leading)) || !(may_round_down || may_round_up) {
            continue;
        }
        let past_half = (rest.clone() + rest - whole).cmp(&N::zero());
        let is_nearer_up = past_half.is_gt() || (past_half.is_eq() && digits.significand % 2 == 1);
        digits.significand += u64::from(may_round_up && (!may_round_down || is_nearer_up));
        return digits;
    }
}
