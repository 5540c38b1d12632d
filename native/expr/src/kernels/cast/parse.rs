//! Casts from strings.

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use bellows_plan::{DataType, EvalMode, PhysicalType};
use bellows_vector::Native;

use crate::function::{Function, Signature};
use crate::kernels::calendar::CivilDate;
use crate::kernels::decimal::pow10;
use crate::kernels::match_integral;
use crate::kernels::string::bytes_reader;
use crate::kernels::time::{checked_days, iso, zone::Zone};
use crate::vector::{KernelOutput, boolean, collect_fallible};

pub fn bind(signature: &Signature) -> Option<Function> {
    let function = match *signature.result {
        DataType::Boolean => Function::new(|args, rows| {
            let text = bytes_reader(&args[0]);
            let parsed: Vec<Option<bool>> = (0..rows).map(|row| parse_boolean(text(row))).collect();
            let rows_equal_to =
                |wanted| BooleanBuffer::collect_bool(rows, |row| parsed[row] == wanted);
            KernelOutput {
                array: boolean(rows_equal_to(Some(true)), args[0].nulls(rows)),
                failed: Some(&rows_equal_to(None) & &args[0].valid_rows(rows)),
            }
        }),
        DataType::Date => parser_kernel(parse_date),
        DataType::Float => {
            return Some(
                parser_kernel(parse_floating::<f32>)
                    .deferring()
                    .spark_throws_if(signature.is_ansi()),
            );
        }
        DataType::Double => {
            return Some(
                parser_kernel(parse_floating::<f64>)
                    .deferring()
                    .spark_throws_if(signature.is_ansi()),
            );
        }
        DataType::Timestamp => {
            let zone = Zone::from_option(signature, "zone")?;
            return Some(
                parser_kernel(move |text| iso::parse_instant(text, &zone))
                    .deferring()
                    .spark_throws_if(signature.is_ansi()),
            );
        }
        DataType::TimestampNtz => {
            let local = |text: &[u8]| {
                iso::parse_local(text).filter(|(_, rest)| rest.is_empty()).map(|(local, _)| local)
            };
            return Some(parser_kernel(local).deferring().spark_throws_if(signature.is_ansi()));
        }
        DataType::Decimal { precision, scale } => {
            signature
                .option("spark.sql.legacy.allowNegativeScaleOfDecimal")
                .filter(|&allowed| allowed == "false")?;
            let parses_any_zero = signature.option("parsesAnyZero") == Some("true");
            let parse = move |text: &[u8]| parse_decimal(text, precision, scale, parses_any_zero);
            match signature.result.physical() {
                PhysicalType::I64 => {
                    parser_kernel(move |text| parse(text).map(|value| value as i64))
                }
                _ => parser_kernel(parse),
            }
        }
        _ => {
            let allows_fraction = signature.mode == EvalMode::Legacy;
            match_integral!(signature.result, T => {
                parser_kernel(move |text| num_traits::cast::<i64, T>(parse_integer(text, allows_fraction)?))
            })
        }
    };
    Some(function.throwing_if(signature.is_ansi()))
}

fn parser_kernel<R: Native>(
    parse: impl Fn(&[u8]) -> Option<R> + Send + Sync + 'static,
) -> Function {
    Function::new(move |args, rows| {
        let array = args[0].array.as_binary_view();
        collect_fallible((0..rows).map(|row| parse(array.value(row))), args[0].nulls(rows))
    })
}

fn trim(text: &[u8], is_blank: impl Fn(u8) -> bool) -> &[u8] {
    let start = text.iter().position(|&byte| !is_blank(byte)).unwrap_or(text.len());
    let end = text.iter().rposition(|&byte| !is_blank(byte)).map_or(start, |last| last + 1);
    &text[start..end]
}

/// Trims spaces and ASCII control characters, as Spark's own parsers do.
fn trim_controls(text: &[u8]) -> &[u8] {
    trim(text, |byte| byte <= b' ' || byte == 0x7f)
}

/// Returns whether `text` starts with a minus sign, and the text after any sign.
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'+' | b'-'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// Parses a run of digits. An empty run is zero.
fn parse_digits(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0u64, |value, byte| {
        value.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())
    })
}

/// Returns the text before the first separator, and the text after it if there is a separator.
fn split_once(text: &[u8], is_separator: impl Fn(u8) -> bool) -> (&[u8], Option<&[u8]>) {
    match text.iter().position(|&byte| is_separator(byte)) {
        Some(position) => (&text[..position], Some(&text[position + 1..])),
        None => (text, None),
    }
}

/// Parses digits with an optional sign, point and exponent. Java also accepts words such as `NaN`,
/// type suffixes and hexadecimal, so anything else is deferred.
fn parse_floating<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    let is_simple =
        text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
    str::from_utf8(text).ok().filter(|_| is_simple)?.parse().ok()
}

fn parse_boolean(text: &[u8]) -> Option<bool> {
    let is_any = |words: [&str; 5]| {
        words.iter().any(|word| trim_controls(text).eq_ignore_ascii_case(word.as_bytes()))
    };
    let is_true = is_any(["t", "true", "y", "yes", "1"]);
    (is_true || is_any(["f", "false", "n", "no", "0"])).then_some(is_true)
}

/// `allows_fraction` is set in legacy mode, where Spark drops a fraction and parses a lone `.` as
/// zero.
fn parse_integer(text: &[u8], allows_fraction: bool) -> Option<i64> {
    let (is_negative, text) = split_sign(trim_controls(text));
    let (integer_part, fraction) = split_once(text, |byte| allows_fraction && byte == b'.');
    (!text.is_empty() && fraction.unwrap_or_default().iter().all(u8::is_ascii_digit))
        .then_some(())?;
    let magnitude = i128::from(parse_digits(integer_part)?);
    i64::try_from(if is_negative { -magnitude } else { magnitude }).ok()
}

/// Parses a year of four to seven digits, with an optional month and day. A space or a `T` may
/// follow only a complete date, and Spark ignores everything after it.
fn parse_date(text: &[u8]) -> Option<i32> {
    let (is_negative, text) = split_sign(trim_controls(text));
    let (text, time) = split_once(text, |byte| matches!(byte, b' ' | b'T'));
    let mut fields = text.splitn(3, |&byte| byte == b'-');
    let mut field = |widths: std::ops::RangeInclusive<usize>, default| match fields.next() {
        Some(digits) => {
            widths.contains(&digits.len()).then(|| parse_digits(digits))?.map(|value| value as i32)
        }
        None => default,
    };
    let (year, month) = (field(4..=7, None)?, field(1..=2, Some(1))?);
    // The day defaults to 1 only if no time follows.
    let day = field(1..=2, time.is_none().then_some(1))?;
    checked_days(CivilDate { year: if is_negative { -year } else { year }, month, day })
}

/// The code point of zero in each non-ASCII script whose digits `BigDecimal` accepts.
const ZEROS: [u32; 36] = [
    0x660, 0x6f0, 0x7c0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xde6,
    0xe50, 0xed0, 0xf20, 0x1040, 0x1090, 0x17e0, 0x1810, 0x1946, 0x19d0, 0x1a80, 0x1a90, 0x1b50,
    0x1bb0, 0x1c40, 0x1c50, 0xa620, 0xa8d0, 0xa900, 0xa9d0, 0xa9f0, 0xaa50, 0xabf0, 0xff10,
];

fn to_ascii_digits(text: &[u8]) -> Option<Vec<u8>> {
    let convert = |char: char| {
        let digit = || {
            ZEROS
                .iter()
                .find_map(|&zero| u32::from(char).checked_sub(zero).filter(|&digit| digit < 10))
        };
        if char.is_ascii() { Some(char as u8) } else { Some(b'0' + digit()? as u8) }
    };
    str::from_utf8(text).ok()?.chars().map(convert).collect()
}

/// Parses as `new BigDecimal(text.trim())` does, and rounds half up to `scale`. Returns the
/// unscaled value. `parses_any_zero` accepts a zero with any exponent, as Spark does from 4.0.
pub fn parse_decimal(text: &[u8], precision: u8, scale: u8, parses_any_zero: bool) -> Option<i128> {
    if !text.is_ascii() {
        return parse_decimal(&to_ascii_digits(text)?, precision, scale, parses_any_zero);
    }
    let (is_negative, text) = split_sign(trim(text, |byte| byte <= b' '));
    let (mantissa, exponent) = split_once(text, |byte| matches!(byte, b'e' | b'E'));
    let exponent = match exponent.map(split_sign) {
        None => 0,
        Some((_, [])) => return None,
        Some((is_negative, digits)) => {
            i64::from(i32::try_from(parse_digits(digits)?).ok()?) * if is_negative { -1 } else { 1 }
        }
    };
    let (integer_part, fraction) = split_once(mantissa, |byte| byte == b'.');
    let fraction = fraction.unwrap_or_default();
    let digits = || integer_part.iter().chain(fraction);
    (digits().next().is_some() && digits().all(u8::is_ascii_digit)).then_some(())?;
    let text_scale = i32::try_from(fraction.len() as i64 - exponent).ok()?;
    if parses_any_zero && digits().all(|&digit| digit == b'0') {
        return Some(0);
    }
    // Spark 3.5 rejects more than 38 digits before the point, even in a zero such as `0e40`.
    (text_scale > -i32::from(DataType::MAX_PRECISION)).then_some(())?;

    // The unscaled value is the first `kept_digits` digits, padded with zeros. The digit after them
    // decides the rounding.
    let kept_digits = integer_part.len() as i64 + exponent + i64::from(scale);
    let mut digits = digits().map(|byte| i128::from(byte - b'0')).chain(std::iter::repeat(0));
    let limit = pow10(precision);
    let tenth = limit / 10;
    let truncated = digits
        .by_ref()
        .take(kept_digits.max(0) as usize)
        .try_fold(0, |value, digit| (value < tenth).then(|| value * 10 + digit))?;
    let magnitude = truncated + i128::from(kept_digits >= 0 && digits.next() >= Some(5));
    (magnitude < limit).then_some(if is_negative { -magnitude } else { magnitude })
}
