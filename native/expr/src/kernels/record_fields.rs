//! Converts the text of a CSV or JSON field to a value. Each conversion accepts only the usual way
//! to write its type, and Spark's parser gets any record that has another.

use std::str::FromStr;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_plan::{DataType, Options, PhysicalType};
use bellows_vector::Native;

use super::cast::parse::parse_decimal;
use super::time::pattern::Pattern;
use super::time::zone::Zone;
use super::time::{days, iso};
use crate::rowwise::{booleans, numbers};
use crate::vector::KernelOutput;

/// The conversions of one scan or call, with its options.
pub struct FieldParser {
    zone: Zone,
    /// The user's patterns. Without one, a value must be in ISO form.
    date: Option<Pattern>,
    timestamp: Option<Pattern>,
    timestamp_ntz: Option<Pattern>,
    /// The words for NaN and the infinities, in the order that Spark tests them.
    special_numbers: Vec<(Vec<u8>, f64)>,
}

impl FieldParser {
    /// Returns `None` if one of these flat types cannot be parsed under the options.
    pub fn new(types: &[DataType], options: &Options) -> Option<Self> {
        use DataType::*;
        let is_supported = |data_type: &DataType| {
            data_type.is_integral()
                || matches!(
                    data_type,
                    Boolean
                        | Float
                        | Double
                        | Decimal { .. }
                        | String
                        | Date
                        | Timestamp
                        | TimestampNtz
                )
        };
        types.iter().all(is_supported).then_some(())?;
        let pattern = |option: &str, data_type: DataType| {
            if !types.contains(&data_type) {
                return Some(None);
            }
            iso::require_non_legacy_policy(options)?;
            let Some(text) = options.get(option) else { return Some(None) };
            Pattern::new(text).filter(|pattern| pattern.can_parse(data_type == Timestamp)).map(Some)
        };
        let words = [
            ("nanValue", f64::NAN),
            ("negativeInf", f64::NEG_INFINITY),
            ("positiveInf", f64::INFINITY),
        ];
        let special_numbers = words
            .into_iter()
            .filter_map(|(option, value)| Some((options.get(option)?.clone().into(), value)));
        Some(Self {
            zone: if types.contains(&Timestamp) {
                Zone::parse(options.get("zone")?)?
            } else {
                Zone::utc()
            },
            date: pattern("dateFormat", Date)?,
            timestamp: pattern("timestampFormat", Timestamp)?,
            timestamp_ntz: pattern("timestampNTZFormat", TimestampNtz)?,
            special_numbers: special_numbers.collect(),
        })
    }

    /// Converts a column of strings, and sets `is_deferred` for the rows that it cannot.
    pub fn parse(
        &self,
        strings: &ArrayRef,
        data_type: &DataType,
        is_deferred: &mut [bool],
    ) -> ArrayRef {
        if *data_type == DataType::String {
            return strings.clone();
        }
        let text = strings.as_binary_view();
        let parsed = self
            .convert(data_type, (text.len(), text.nulls().cloned()), |row| Some(text.value(row)));
        parsed
            .failed
            .iter()
            .flat_map(|failed| failed.set_indices())
            .for_each(|row| is_deferred[row] = true);
        parsed.array
    }

    /// Converts each row's `text` to a type other than a string. A row fails if it has no text.
    pub(super) fn convert<'a>(
        &self,
        data_type: &DataType,
        (rows, nulls): (usize, Option<NullBuffer>),
        text: impl Fn(usize) -> Option<&'a [u8]>,
    ) -> KernelOutput {
        fn integers<'a, T: Native + TryFrom<i64>>(
            (rows, nulls): (usize, Option<NullBuffer>),
            text: impl Fn(usize) -> Option<&'a [u8]>,
        ) -> KernelOutput {
            numbers(rows, nulls, |row| T::try_from(parse_integer(text(row)?)?).ok())
        }
        match (data_type, data_type.physical()) {
            (DataType::Boolean, _) => booleans(rows, nulls, |row| {
                let is =
                    |word: &[u8]| text(row).is_some_and(|text| text.eq_ignore_ascii_case(word));
                (is(b"true") || is(b"false")).then(|| Some(is(b"true")))
            }),
            (DataType::Date, _) => numbers(rows, nulls, |row| match &self.date {
                Some(pattern) => Some(days(pattern.parse(text(row)?)?.0)),
                None => iso::parse_date(text(row)?),
            }),
            (DataType::Timestamp, _) => numbers(rows, nulls, |row| match &self.timestamp {
                Some(pattern) => pattern.parse_instant(text(row)?, &self.zone),
                None => iso::parse_instant(text(row)?, &self.zone),
            }),
            (DataType::TimestampNtz, _) => numbers(rows, nulls, |row| match &self.timestamp_ntz {
                Some(pattern) => Some(pattern.parse(text(row)?)?.0),
                None => iso::parse_local(text(row)?)
                    .and_then(|(local, rest)| rest.is_empty().then_some(local)),
            }),
            (&DataType::Decimal { precision, scale }, physical) => {
                let decimal = |row| {
                    if let Some(unscaled) = parse_short_decimal(text(row)?, precision, scale) {
                        return Some(unscaled.into());
                    }
                    let is_plain = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b'-');
                    parse_decimal(
                        text(row).filter(|text| text.iter().all(is_plain))?,
                        precision,
                        scale,
                        false,
                    )
                };
                match physical {
                    PhysicalType::I64 => numbers(rows, nulls, |row| Some(decimal(row)? as i64)),
                    _ => numbers(rows, nulls, decimal),
                }
            }
            (_, PhysicalType::I8) => integers::<i8>((rows, nulls), text),
            (_, PhysicalType::I16) => integers::<i16>((rows, nulls), text),
            (_, PhysicalType::I32) => integers::<i32>((rows, nulls), text),
            (_, PhysicalType::I64) => integers::<i64>((rows, nulls), text),
            (_, PhysicalType::F32) => {
                numbers(rows, nulls, |row| self.floating(text(row)?, |value| value as f32))
            }
            _ => numbers(rows, nulls, |row| self.floating(text(row)?, |value| value)),
        }
    }

    /// Rust and Java spell the special values differently, and only Java allows `1d` or white space.
    fn floating<T: FromStr>(&self, text: &[u8], from_double: impl Fn(f64) -> T) -> Option<T> {
        match self.special_numbers.iter().find(|(word, _)| word == text) {
            Some(&(_, value)) => Some(from_double(value)),
            None if text.last()?.is_ascii_digit() => str::from_utf8(text).ok()?.parse().ok(),
            None => None,
        }
    }
}

#[inline]
fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'-', digits @ ..] if (1..=18).contains(&digits.len()) => {
            Some(-iso::parse_digits(digits)?)
        }
        _ if (1..=18).contains(&text.len()) => iso::parse_digits(text),
        _ => str::from_utf8(text).ok()?.parse().ok(),
    }
}

/// Returns the unscaled value of a number that fits in its type and in 64 bits without rounding.
#[inline]
fn parse_short_decimal(text: &[u8], precision: u8, scale: u8) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, fraction) =
        digits.split_at(digits.iter().position(|&byte| byte == b'.').unwrap_or(digits.len()));
    let fraction = fraction.get(1..).unwrap_or_default();
    let padding = usize::from(scale).checked_sub(fraction.len())?;
    (!whole.is_empty() && whole.len() + usize::from(scale) <= usize::from(precision.min(18)))
        .then_some(())?;
    let unscaled = iso::parse_digits(whole)? * 10i64.pow(scale.into())
        + iso::parse_digits(fraction)? * 10i64.pow(padding as u32);
    Some(if digits.len() < text.len() { -unscaled } else { unscaled })
}
