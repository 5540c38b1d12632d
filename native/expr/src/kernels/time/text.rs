//! Formats and parses timestamps with a datetime pattern that is a literal.

use bellows_plan::DataType::{Date, Long, String, Timestamp, TimestampNtz};

use super::iso::{self, parse_digits, print_digits};
use super::zone::Zone;
use super::{HOUR, MINUTE, SECOND, checked_days, days, midnight};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::kernels::calendar::{CivilDate, DAY_NAMES, MONTH_NAMES, weekday};
use crate::kernels::string::bytes_reader;
use crate::rowwise::{WRITTEN, bytes, numbers};
use crate::vector::try_map1;

pub const FUNCTIONS: &[Descriptor] = &[
    function("date_format", |signature| {
        signature
            .require_types(&[Timestamp, String], String)
            .and_then(|()| bind_format(signature, 1))
    }),
    function("from_unix_time", |signature| {
        signature
            .require_types(&[Long, String], String)
            .and_then(|()| bind_format(signature, SECOND))
    }),
    function("get_timestamp", |signature| {
        bind_parse(signature, 1).filter(|_| matches!(signature.result, Timestamp | TimestampNtz))
    }),
    function("unix_timestamp", unix_timestamp),
];

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// A byte of literal text.
    Text(u8),
    /// A pattern letter and its count: `yyyy` is `Field(b'y', 4)`.
    Field(u8, usize),
}

/// Tokenises the pattern in the call's second argument. Declines a pattern with an optional section
/// or a doubled quote.
fn tokenise_pattern(signature: &Signature) -> Option<Vec<Token>> {
    iso::require_non_legacy_policy(signature)?;
    let text = signature
        .literal_text(1)
        .filter(|text| !text.contains("''") && text.matches('\'').count() % 2 == 0)?;
    let mut tokens = Vec::new();
    // The parts at odd indices are inside quotes, and so are literal text.
    for (index, part) in text.split('\'').enumerate() {
        for run in
            part.as_bytes().chunk_by(|a, b| a == b && a.is_ascii_alphabetic() && index % 2 == 0)
        {
            tokens.push(match run[0] {
                byte if index % 2 == 1 => Token::Text(byte),
                b'[' | b']' | b'{' | b'}' | b'#' => return None,
                letter if letter.is_ascii_alphabetic() => Token::Field(letter, run.len()),
                byte => Token::Text(byte),
            });
        }
    }
    Some(tokens)
}

/// Formats a local time. Returns `None` for an unsupported field, or a year outside 1 to 9999.
fn format(tokens: &[Token], local: i64, out: &mut Vec<u8>) -> Option<bool> {
    let (date, time) = iso::date_and_time(local)?;
    // Four pattern letters give the full name, and fewer give its first three letters.
    let name = |name: &'static str, count| {
        if count == 4 { name.as_bytes() } else { &name.as_bytes()[..3] }
    };
    for &token in tokens {
        match token {
            Token::Text(byte) => out.push(byte),
            Token::Field(b'y', 2) => print_digits((date.year % 100).into(), 2, out),
            Token::Field(b'y', count @ (1 | 4)) => print_digits(date.year.into(), count, out),
            Token::Field(b'Q', 1) => print_digits(i64::from(date.month + 2) / 3, 1, out),
            Token::Field(b'M', count @ ..=2) => print_digits(date.month.into(), count, out),
            Token::Field(b'M', count @ ..=4) => {
                out.extend_from_slice(name(MONTH_NAMES[date.month as usize - 1], count))
            }
            Token::Field(b'd', count @ ..=2) => print_digits(date.day.into(), count, out),
            Token::Field(b'E', count @ ..=4) => {
                out.extend_from_slice(name(DAY_NAMES[weekday(days(local)) as usize], count))
            }
            Token::Field(b'H', count @ ..=2) => print_digits(time / HOUR, count, out),
            Token::Field(b'h', count @ ..=2) => {
                print_digits((time / HOUR + 11) % 12 + 1, count, out)
            }
            Token::Field(b'a', 1) => {
                out.extend_from_slice(if time < 12 * HOUR { b"AM" } else { b"PM" })
            }
            Token::Field(b'm', count @ ..=2) => print_digits(time / MINUTE % 60, count, out),
            Token::Field(b's', count @ ..=2) => print_digits(time / SECOND % 60, count, out),
            Token::Field(b'S', count @ ..=6) => {
                print_digits(time % SECOND / 10i64.pow(6 - count as u32), count, out)
            }
            Token::Field(..) => return None,
        }
    }
    WRITTEN
}

/// Binds a function that formats its first argument, a time since 1970, in units of `unit`
/// microseconds.
fn bind_format(signature: &Signature, unit: i64) -> Option<Function> {
    let (tokens, zone) = (tokenise_pattern(signature)?, Zone::from_option(signature, "zone")?);
    // A trial run declines a pattern that has an unsupported field.
    format(&tokens, 0, &mut Vec::new())?;
    let function = Function::new(move |args, rows| {
        let count = args[0].reader::<i64>();
        bytes(rows, args[0].nulls(rows), |row, out| {
            format(&tokens, zone.to_local(count(row).checked_mul(unit)?)?, out)
        })
    });
    Some(function.deferring())
}

/// The fields that can be parsed, from the most significant, each as its letter and width.
const PARSABLE_FIELDS: [(u8, usize); 6] =
    [(b'y', 4), (b'M', 2), (b'd', 2), (b'H', 2), (b'm', 2), (b's', 2)];

/// Whether [`parse`] supports a pattern. Its fields must be the first few of [`PARSABLE_FIELDS`],
/// once each and in any order. If it has all six, it may end in a fraction. Its literal text must
/// have no digits.
fn can_parse(tokens: &[Token]) -> bool {
    let (tokens, min_fields) = match tokens {
        [rest @ .., Token::Text(b'.'), Token::Field(b'S', ..=6)] => (rest, PARSABLE_FIELDS.len()),
        _ => (tokens, 1),
    };
    let count = tokens.iter().filter(|token| matches!(token, Token::Field(..))).count();
    (min_fields..=PARSABLE_FIELDS.len()).contains(&count)
        && PARSABLE_FIELDS[..count]
            .iter()
            .all(|&(letter, width)| tokens.contains(&Token::Field(letter, width)))
        && !tokens.iter().any(|token| matches!(token, Token::Text(b'0'..=b'9')))
}

fn parse(tokens: &[Token], mut text: &[u8]) -> Option<i64> {
    // The fields in the order of `PARSABLE_FIELDS`. A missing month or day is 1.
    let (mut fields, mut fraction) = ([0, 1, 1, 0, 0, 0], 0);
    for &token in tokens {
        match token {
            Token::Text(byte) => text = text.strip_prefix(&[byte])?,
            Token::Field(letter, width) => {
                let value = parse_digits(text.split_off(..width)?)?;
                match PARSABLE_FIELDS.iter().position(|&(field_letter, _)| field_letter == letter) {
                    Some(field) => fields[field] = value,
                    None => fraction = value * 10i64.pow(6 - width as u32),
                }
            }
        }
    }
    let [year, month, day, hour, minute, second] = fields;
    let date = checked_days(CivilDate { year: year as i32, month: month as i32, day: day as i32 });
    Some(
        midnight(date.filter(|_| text.is_empty())?)?
            + iso::time_of_day(hour, minute, second)?
            + fraction,
    )
}

/// Binds a function that parses text to a time since 1970, in units of `unit` microseconds.
fn bind_parse(signature: &Signature, unit: i64) -> Option<Function> {
    let tokens = (*signature.args == [String, String])
        .then(|| tokenise_pattern(signature))?
        .filter(|tokens| can_parse(tokens))?;
    let zone = if *signature.result == TimestampNtz {
        Zone::utc()
    } else {
        Zone::from_option(signature, "zone")?
    };
    let function = Function::new(move |args, rows| {
        let text = bytes_reader(&args[0]);
        numbers(rows, args[0].nulls(rows), |row| {
            Some(zone.to_instant(parse(&tokens, text(row))?)? / unit)
        })
    });
    Some(function.deferring())
}

/// The pattern is used only if the input is a string.
fn unix_timestamp(signature: &Signature) -> Option<Function> {
    let ([input, String], Long) = (signature.args, signature.result) else { return None };
    signature.literal_text(1)?;
    match input {
        Timestamp | TimestampNtz => Some(Function::new(|args, _| {
            crate::vector::map1(&args[0], |micros: i64| micros / SECOND)
        })),
        Date => {
            let zone = Zone::from_option(signature, "zone")?;
            let seconds = move |date: i32| Some(zone.to_instant(midnight(date)?)? / SECOND);
            Some(Function::new(move |args, _| try_map1(&args[0], &seconds)).deferring())
        }
        _ => bind_parse(signature, SECOND),
    }
}
