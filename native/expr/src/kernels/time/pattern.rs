//! Spark's datetime patterns, such as `yyyy-MM-dd HH:mm`, in the US locale.

use super::iso::{self, parse_digits, print_digits};
use super::zone::Zone;
use super::{HOUR, MINUTE, SECOND, checked_days, days, midnight};
use crate::kernels::calendar::{CivilDate, DAY_NAMES, MONTH_NAMES, weekday};

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// A byte of literal text.
    Text(u8),
    /// A pattern letter and its count: `yyyy` is `Field(b'y', 4)`.
    Field(u8, usize),
}

/// The letters of the fields that make up a local time, from the most significant.
const TIME_FIELDS: &[u8; 7] = b"yMdHmsS";

pub struct Pattern(Vec<Token>);

/// Four pattern letters stand for the full name, and fewer for its first three letters.
fn name(name: &str, count: usize) -> &[u8] {
    if count == 4 { name.as_bytes() } else { &name.as_bytes()[..3] }
}

impl Pattern {
    /// Declines a pattern with an optional section or a doubled quote.
    pub fn new(text: &str) -> Option<Self> {
        (!text.contains("''") && text.matches('\'').count().is_multiple_of(2)).then_some(())?;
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
        Some(Self(tokens))
    }

    /// Whether the pattern has a field with one of these letters.
    pub fn has_any(&self, letters: &str) -> bool {
        self.0.iter().any(
            |token| matches!(token, Token::Field(letter, _) if letters.as_bytes().contains(letter)),
        )
    }

    /// Formats a local time, which is `offset` ahead of UTC. Returns `None` for an unsupported
    /// field, or a year outside 1 to 9999.
    pub fn format(&self, local: i64, offset: i64, out: &mut Vec<u8>) -> Option<()> {
        let (date, time) = iso::date_and_time(local)?;
        for &token in &self.0 {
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
                Token::Field(b'X', 3 | 5) => iso::print_offset(offset, out)?,
                Token::Field(..) => return None,
            }
        }
        Some(())
    }

    /// Whether [`Self::parse`] supports the pattern. Its fields must be the first few of
    /// [`TIME_FIELDS`], once each and in any order, and perhaps an offset. A field of varying width
    /// must not touch another number.
    pub fn can_parse(&self, allows_offset: bool) -> bool {
        let is_number = |token: Option<&Token>| match token {
            Some(Token::Field(b'M', 3..) | Token::Field(b'X', _)) => false,
            token => matches!(token, Some(Token::Field(..))),
        };
        let is_supported = |(index, token): (usize, &Token)| {
            let is_alone =
                !is_number(self.0.get(index + 1)) && !is_number(self.0.get(index.wrapping_sub(1)));
            match *token {
                Token::Text(byte) => !byte.is_ascii_digit(),
                Token::Field(b'y', 4) | Token::Field(b'M', 2..=4) => true,
                Token::Field(b'd' | b'H' | b'm' | b's', 2) => true,
                Token::Field(b'M' | b'd' | b'H' | b'm' | b's', 1) | Token::Field(b'S', ..=9) => {
                    is_alone
                }
                Token::Field(b'X', 3) => allows_offset && index + 1 == self.0.len(),
                Token::Field(..) => false,
            }
        };
        let letters = self.0.iter().filter_map(|token| match *token {
            Token::Field(letter, _) if letter != b'X' => Some(letter),
            _ => None,
        });
        let letters: Vec<u8> = letters.collect();
        let wanted = TIME_FIELDS.get(..letters.len()).unwrap_or_default();
        self.0.iter().enumerate().all(is_supported)
            && !wanted.is_empty()
            && wanted.iter().all(|letter| letters.contains(letter))
    }

    /// Returns the local time, and its offset from UTC if the pattern has one.
    pub fn parse(&self, mut text: &[u8]) -> Option<(i64, Option<i64>)> {
        // The values of `TIME_FIELDS`. A missing month or day is 1.
        let (mut fields, mut offset) = ([0, 1, 1, 0, 0, 0, 0], None);
        for &token in &self.0 {
            let digits = |most| {
                text.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count().max(1)
            };
            let (letter, value) = match token {
                Token::Text(byte) => {
                    text = text.strip_prefix(&[byte])?;
                    continue;
                }
                Token::Field(b'X', _) => {
                    offset = Some(iso::parse_offset(std::mem::take(&mut text))?);
                    continue;
                }
                Token::Field(b'M', count @ 3..) => {
                    let month = MONTH_NAMES.iter().position(|month| {
                        let name = name(month, count);
                        text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
                    })?;
                    text = &text[name(MONTH_NAMES[month], count).len()..];
                    (b'M', month as i64 + 1)
                }
                Token::Field(b'S', count) => {
                    let width = digits(count);
                    (
                        b'S',
                        parse_digits(text.split_off(..width)?)? * 10i64.pow(9 - width as u32)
                            / 1000,
                    )
                }
                Token::Field(letter, count) => {
                    let width = if count == 1 { digits(2) } else { count };
                    (letter, parse_digits(text.split_off(..width)?)?)
                }
            };
            fields[TIME_FIELDS.iter().position(|&field| field == letter)?] = value;
        }
        let [year, month, day, hour, minute, second, fraction] = fields;
        let date =
            checked_days(CivilDate { year: year as i32, month: month as i32, day: day as i32 });
        let start = midnight(date.filter(|_| text.is_empty())?)?;
        Some((start + iso::time_of_day(hour, minute, second)? + fraction, offset))
    }

    /// Parses a timestamp. It is a local time in `zone`, unless the pattern has an offset.
    pub fn parse_instant(&self, text: &[u8], zone: &Zone) -> Option<i64> {
        let (local, offset) = self.parse(text)?;
        offset.map_or_else(|| zone.to_instant(local), |offset| Some(local - offset))
    }
}
