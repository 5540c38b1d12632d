//! The digits that Java prints for a floating-point number.
//!
//! Spark turns a double into a decimal, and rounds it, by way of that text. From Java 19 it is the
//! shortest that reads back. Earlier versions sometimes print more digits, or other ones, so the
//! values on which they might are left to the JVM.

use std::fmt::LowerExp;
use std::io::Write;

use num_traits::Float;

use crate::function::{Function, Signature};

/// The magnitude `significand` times ten to the `exponent`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Digits {
    pub significand: u64,
    pub exponent: i32,
}

/// How the JVM prints floating-point numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Printer {
    Before19,
    Shortest,
}

impl Printer {
    pub fn of(signature: &Signature) -> Option<Self> {
        let version: u32 = signature.option("java.specification.version")?.parse().ok()?;
        Some(if version < 19 { Self::Before19 } else { Self::Shortest })
    }

    /// Makes a kernel leave to Spark the rows that it fails on, if this printer has any.
    pub fn deferring(self, function: Function, may_raise: bool) -> Function {
        match self {
            Self::Before19 => function.deferring(may_raise),
            Self::Shortest => function.raising_if(may_raise),
        }
    }

    /// The digits of a finite number, without trailing zeros. `None` if only the JVM knows them.
    ///
    /// Java 17 and 25 were compared on numbers of every exponent. They differ on whole numbers too large
    /// to be a unit apart, and on some powers of two under a millionth.
    pub fn digits<T: Float + LowerExp>(self, value: T) -> Option<Digits> {
        if value.is_zero() {
            return Some(Digits { significand: 0, exponent: 0 });
        }
        let is_ordinary = (1e-6..2.0 / T::epsilon().to_f64()?).contains(&value.abs().to_f64()?);
        if self == Self::Before19 && !is_ordinary {
            return None;
        }
        // Java shows at least two digits, and then picks the closest two.
        let mut digits = match read_back(format_args!("{:e}", value.abs())) {
            Digits { significand: ..10, .. } => read_back(format_args!("{:.1e}", value.abs())),
            digits => digits,
        };
        while digits.significand.is_multiple_of(10) {
            digits = Digits { significand: digits.significand / 10, exponent: digits.exponent + 1 };
        }
        Some(digits)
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
