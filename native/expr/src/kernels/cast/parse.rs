//! Casts from strings.

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use bellows_plan::{DataType, EvalMode, Physical};
use bellows_vector::Native;

use crate::function::{Function, Signature};
use crate::kernels::calendar::Civil;
use crate::kernels::decimal::pow10;
use crate::kernels::match_integral;
use crate::kernels::string::reader;
use crate::kernels::time::{checked_days, iso, zone::Zone};
use crate::vector::{Computed, boolean, collect_fallible};

pub fn bind(signature: &Signature) -> Option<Function> {
    let function = match *signature.result {
        DataType::Boolean => Function::new(|args, rows| {
            let text = reader(&args[0]);
            let parsed: Vec<Option<bool>> = (0..rows).map(|row| truth(text(row))).collect();
            let holding = |wanted| BooleanBuffer::collect_bool(rows, |row| parsed[row] == wanted);
            Computed {
                array: boolean(holding(Some(true)), args[0].nulls(rows)),
                failed: Some(&holding(None) & &args[0].valid(rows)),
            }
        }),
        DataType::Date => parsing(date),
        DataType::Float => return Some(parsing(floating::<f32>).deferring(signature.is_ansi())),
        DataType::Double => return Some(parsing(floating::<f64>).deferring(signature.is_ansi())),
        DataType::Timestamp => {
            let zone = Zone::of(signature, "zone")?;
            return Some(
                parsing(move |text| iso::parse_instant(text, &zone)).deferring(signature.is_ansi()),
            );
        }
        DataType::TimestampNtz => {
            let local = |text: &[u8]| {
                iso::parse_local(text).filter(|(_, rest)| rest.is_empty()).map(|(local, _)| local)
            };
            return Some(parsing(local).deferring(signature.is_ansi()));
        }
        DataType::Decimal { precision, scale } => {
            signature
                .option("spark.sql.legacy.allowNegativeScaleOfDecimal")
                .filter(|&allowed| allowed == "false")?;
            let takes_any_zero = signature.option("parsesAnyZero") == Some("true");
            let parse = move |text: &[u8]| decimal(text, precision, scale, takes_any_zero);
            match signature.result.physical() {
                Physical::I64 => parsing(move |text| parse(text).map(|value| value as i64)),
                _ => parsing(parse),
            }
        }
        _ => {
            let allows_fraction = signature.mode == EvalMode::Legacy;
            match_integral!(signature.result, T => {
                parsing(move |text| num_traits::cast::<i64, T>(integer(text, allows_fraction)?))
            })
        }
    };
    Some(function.raising_if(signature.is_ansi()))
}

fn parsing<R: Native>(parse: impl Fn(&[u8]) -> Option<R> + Send + Sync + 'static) -> Function {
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

/// Spark's own parsers skip spaces and ASCII control characters.
fn trim_controls(text: &[u8]) -> &[u8] {
    trim(text, |byte| byte <= b' ' || byte == 0x7f)
}

/// Whether there is a minus sign, and what follows any sign.
fn signed(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'+' | b'-'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// The value of a run of digits, which may be empty.
fn unsigned(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0u64, |value, byte| {
        value.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())
    })
}

/// What comes before the first separator, and what comes after if there is one.
fn split(text: &[u8], is_separator: impl Fn(u8) -> bool) -> (&[u8], Option<&[u8]>) {
    match text.iter().position(|&byte| is_separator(byte)) {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

/// Plain digits, with perhaps a point and an exponent. Java also reads words, suffixes and hexadecimal.
fn floating<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    let is_plain =
        text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
    str::from_utf8(text).ok().filter(|_| is_plain)?.parse().ok()
}

fn truth(text: &[u8]) -> Option<bool> {
    let is_any = |words: [&str; 5]| {
        words.iter().any(|word| trim_controls(text).eq_ignore_ascii_case(word.as_bytes()))
    };
    let is_true = is_any(["t", "true", "y", "yes", "1"]);
    (is_true || is_any(["f", "false", "n", "no", "0"])).then_some(is_true)
}

/// Legacy mode drops a fraction, and takes a lone point for zero.
fn integer(text: &[u8], allows_fraction: bool) -> Option<i64> {
    let (is_negative, text) = signed(trim_controls(text));
    let (whole, fraction) = split(text, |byte| allows_fraction && byte == b'.');
    (!text.is_empty() && fraction.unwrap_or_default().iter().all(u8::is_ascii_digit))
        .then_some(())?;
    let magnitude = i128::from(unsigned(whole)?);
    i64::try_from(if is_negative { -magnitude } else { magnitude }).ok()
}

/// A year of four to seven digits, then perhaps a month and a day. Only after a day may a space or
/// a `T` follow, and then anything at all.
fn date(text: &[u8]) -> Option<i32> {
    let (is_negative, text) = signed(trim_controls(text));
    let (text, time) = split(text, |byte| matches!(byte, b' ' | b'T'));
    let mut fields = text.splitn(3, |&byte| byte == b'-');
    let mut field = |widths: std::ops::RangeInclusive<usize>, default| match fields.next() {
        Some(digits) => {
            widths.contains(&digits.len()).then(|| unsigned(digits))?.map(|value| value as i32)
        }
        None => default,
    };
    let (year, month) = (field(4..=7, None)?, field(1..=2, Some(1))?);
    let day = field(1..=2, time.is_none().then_some(1))?;
    checked_days(Civil { year: if is_negative { -year } else { year }, month, day })
}

/// The zero of each script whose digits `BigDecimal` reads.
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

/// The grammar of `new BigDecimal(text.trim())`, rounded half up.
pub fn decimal(text: &[u8], precision: u8, scale: u8, takes_any_zero: bool) -> Option<i128> {
    if !text.is_ascii() {
        return decimal(&to_ascii_digits(text)?, precision, scale, takes_any_zero);
    }
    let (is_negative, text) = signed(trim(text, |byte| byte <= b' '));
    let (mantissa, exponent) = split(text, |byte| matches!(byte, b'e' | b'E'));
    let exponent = match exponent.map(signed) {
        None => 0,
        Some((_, [])) => return None,
        Some((is_negative, digits)) => {
            i64::from(i32::try_from(unsigned(digits)?).ok()?) * if is_negative { -1 } else { 1 }
        }
    };
    let (whole, fraction) = split(mantissa, |byte| byte == b'.');
    let fraction = fraction.unwrap_or_default();
    let digits = || whole.iter().chain(fraction);
    (digits().next().is_some() && digits().all(u8::is_ascii_digit)).then_some(())?;
    let own_scale = i32::try_from(fraction.len() as i64 - exponent).ok()?;
    if takes_any_zero && digits().all(|&digit| digit == b'0') {
        return Some(0);
    }
    // Spark 3.5 rejects more than 38 whole digits before it looks at the value, which may be zero.
    (own_scale > -i32::from(DataType::MAX_PRECISION)).then_some(())?;

    let kept = whole.len() as i64 + exponent + i64::from(scale);
    let mut digits = digits().map(|byte| i128::from(byte - b'0')).chain(std::iter::repeat(0));
    let limit = pow10(precision);
    let tenth = limit / 10;
    let truncated = digits
        .by_ref()
        .take(kept.max(0) as usize)
        .try_fold(0, |value, digit| (value < tenth).then(|| value * 10 + digit))?;
    let magnitude = truncated + i128::from(kept >= 0 && digits.next() >= Some(5));
    (magnitude < limit).then_some(if is_negative { -magnitude } else { magnitude })
}
