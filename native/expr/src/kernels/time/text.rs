//! Formats and parses timestamps by a literal pattern.

use bellows_plan::DataType::{Date, Long, String, Timestamp, TimestampNtz};

use super::iso::{self, digits, put_digits};
use super::zone::Zone;
use super::{HOUR, MINUTE, SECOND, checked_days, days, midnight};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::kernels::calendar::{Civil, DAY_NAMES, MONTH_NAMES, weekday};
use crate::kernels::string::reader;
use crate::rowwise::{WRITTEN, bytes, numbers};
use crate::vector::try_map1;

pub const FUNCTIONS: &[Descriptor] = &[
    function("date_format", |signature| {
        signature.expect(&[Timestamp, String], String).and_then(|()| formatting(signature, 1))
    }),
    function("from_unix_time", |signature| {
        signature.expect(&[Long, String], String).and_then(|()| formatting(signature, SECOND))
    }),
    function("get_timestamp", |signature| {
        parsing(signature, 1).filter(|_| matches!(signature.result, Timestamp | TimestampNtz))
    }),
    function("unix_timestamp", unix_timestamp),
];

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Text(u8),
    /// A letter, and how many times it stands there.
    Field(u8, usize),
}

/// The second argument's, if it has no optional section and no doubled quote.
fn pattern(signature: &Signature) -> Option<Vec<Token>> {
    iso::is_current_policy(signature)?;
    let text = signature
        .text(1)
        .filter(|text| !text.contains("''") && text.matches('\'').count() % 2 == 0)?;
    let mut tokens = Vec::new();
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

/// `None` for a field that is not written here.
fn format(tokens: &[Token], local: i64, out: &mut Vec<u8>) -> Option<bool> {
    let (date, time) = iso::split(local)?;
    let name = |name: &'static str, count| {
        if count == 4 { name.as_bytes() } else { &name.as_bytes()[..3] }
    };
    for &token in tokens {
        match token {
            Token::Text(byte) => out.push(byte),
            Token::Field(b'y', 2) => put_digits((date.year % 100).into(), 2, out),
            Token::Field(b'y', count @ (1 | 4)) => put_digits(date.year.into(), count, out),
            Token::Field(b'Q', 1) => put_digits(i64::from(date.month + 2) / 3, 1, out),
            Token::Field(b'M', count @ ..=2) => put_digits(date.month.into(), count, out),
            Token::Field(b'M', count @ ..=4) => {
                out.extend_from_slice(name(MONTH_NAMES[date.month as usize - 1], count))
            }
            Token::Field(b'd', count @ ..=2) => put_digits(date.day.into(), count, out),
            Token::Field(b'E', count @ ..=4) => {
                out.extend_from_slice(name(DAY_NAMES[weekday(days(local)) as usize], count))
            }
            Token::Field(b'H', count @ ..=2) => put_digits(time / HOUR, count, out),
            Token::Field(b'h', count @ ..=2) => put_digits((time / HOUR + 11) % 12 + 1, count, out),
            Token::Field(b'a', 1) => {
                out.extend_from_slice(if time < 12 * HOUR { b"AM" } else { b"PM" })
            }
            Token::Field(b'm', count @ ..=2) => put_digits(time / MINUTE % 60, count, out),
            Token::Field(b's', count @ ..=2) => put_digits(time / SECOND % 60, count, out),
            Token::Field(b'S', count @ ..=6) => {
                put_digits(time % SECOND / 10i64.pow(6 - count as u32), count, out)
            }
            Token::Field(..) => return None,
        }
    }
    WRITTEN
}

/// The first argument counts units of so many microseconds.
fn formatting(signature: &Signature, unit: i64) -> Option<Function> {
    let (tokens, zone) = (pattern(signature)?, Zone::of(signature, "zone")?);
    format(&tokens, 0, &mut Vec::new())?;
    let function = Function::new(move |args, rows| {
        let count = args[0].at::<i64>();
        bytes(rows, args[0].nulls(rows), |row, out| {
            format(&tokens, zone.to_local(count(row).checked_mul(unit)?)?, out)
        })
    });
    Some(function.deferring(true))
}

/// The fields that are parsed, from the largest, each with its width.
const PARSED: [(u8, usize); 6] = [(b'y', 4), (b'M', 2), (b'd', 2), (b'H', 2), (b'm', 2), (b's', 2)];

/// Whether it has some of the largest fields once each, and after all of them perhaps a fraction.
fn is_parsed(tokens: &[Token]) -> bool {
    let (tokens, least) = match tokens {
        [rest @ .., Token::Text(b'.'), Token::Field(b'S', ..=6)] => (rest, PARSED.len()),
        _ => (tokens, 1),
    };
    let count = tokens.iter().filter(|token| matches!(token, Token::Field(..))).count();
    (least..=PARSED.len()).contains(&count)
        && PARSED[..count]
            .iter()
            .all(|&(letter, width)| tokens.contains(&Token::Field(letter, width)))
        && !tokens.iter().any(|token| matches!(token, Token::Text(b'0'..=b'9')))
}

fn parse(tokens: &[Token], mut text: &[u8]) -> Option<i64> {
    let (mut fields, mut fraction) = ([0, 1, 1, 0, 0, 0], 0);
    for &token in tokens {
        match token {
            Token::Text(byte) => text = text.strip_prefix(&[byte])?,
            Token::Field(letter, width) => {
                let value = digits(text.split_off(..width)?)?;
                match PARSED.iter().position(|&(known, _)| known == letter) {
                    Some(field) => fields[field] = value,
                    None => fraction = value * 10i64.pow(6 - width as u32),
                }
            }
        }
    }
    let [year, month, day, hour, minute, second] = fields;
    let date = checked_days(Civil { year: year as i32, month: month as i32, day: day as i32 });
    Some(
        midnight(date.filter(|_| text.is_empty())?)?
            + iso::time_of_day(hour, minute, second)?
            + fraction,
    )
}

/// The result counts units of so many microseconds.
fn parsing(signature: &Signature, unit: i64) -> Option<Function> {
    let tokens = (*signature.args == [String, String])
        .then(|| pattern(signature))?
        .filter(|tokens| is_parsed(tokens))?;
    let zone =
        if *signature.result == TimestampNtz { Zone::utc() } else { Zone::of(signature, "zone")? };
    let function = Function::new(move |args, rows| {
        let text = reader(&args[0]);
        numbers(rows, args[0].nulls(rows), |row| {
            Some(zone.to_instant(parse(&tokens, text(row))?)? / unit)
        })
    });
    Some(function.deferring(true))
}

/// Only text needs the pattern.
fn unix_timestamp(signature: &Signature) -> Option<Function> {
    let ([input, String], Long) = (signature.args, signature.result) else { return None };
    signature.text(1)?;
    match input {
        Timestamp | TimestampNtz => Some(Function::new(|args, _| {
            crate::vector::map1(&args[0], |micros: i64| micros / SECOND)
        })),
        Date => {
            let zone = Zone::of(signature, "zone")?;
            let seconds = move |date: i32| Some(zone.to_instant(midnight(date)?)? / SECOND);
            Some(Function::new(move |args, _| try_map1(&args[0], &seconds)).deferring(true))
        }
        _ => parsing(signature, SECOND),
    }
}
