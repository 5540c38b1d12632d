//! Casts to strings.

use std::fmt::LowerExp;

use arrow_array::cast::AsArray;
use bellows_plan::{DataType, EvalMode, Physical};
use bellows_vector::Native;
use num_traits::Float;

use crate::function::{Function, Signature};
use crate::kernels::calendar::Civil;
use crate::kernels::digits::Printer;
use crate::kernels::string::build;
use crate::kernels::time::{iso, zone::Zone};
use crate::kernels::{match_floating, match_integral};
use crate::rowwise::{WRITTEN, bytes};

pub fn bind(from: &DataType, signature: &Signature) -> Option<Function> {
    Some(match *from {
        DataType::Boolean => Function::new(|args, rows| {
            let values = args[0].array.as_boolean();
            let word = |row| if values.value(row) { "true" } else { "false" };
            build(rows, args[0].nulls(rows), |row, out| out.extend_from_slice(word(row).as_bytes()))
                .into()
        }),
        DataType::Date => iso::is_current_policy(signature).map(|()| printing(date))?,
        DataType::Timestamp | DataType::TimestampNtz => {
            let zone =
                iso::is_current_policy(signature).and_then(|()| Zone::for_type(signature, from))?;
            let function = Function::new(move |args, rows| {
                let instant = args[0].at::<i64>();
                bytes(rows, args[0].nulls(rows), |row, out| {
                    iso::print(zone.to_local(instant(row))?, out).and(WRITTEN)
                })
            });
            function.deferring(false)
        }
        DataType::Decimal { scale, .. } => {
            let is_plain = signature.mode != EvalMode::Legacy;
            match from.physical() {
                Physical::I64 => {
                    printing(move |value: i64, out| decimal(value, scale, is_plain, out))
                }
                _ => printing(move |value: i128, out| decimal(value, scale, is_plain, out)),
            }
        }
        DataType::Float | DataType::Double => {
            let printer = Printer::of(signature)?;
            let function = match_floating!(from, T => Function::new(move |args, rows| {
                let values = args[0].values::<T>();
                bytes(rows, args[0].nulls(rows), |row, out| floating(values[row], printer, out).and(WRITTEN))
            }));
            printer.deferring(function, false)
        }
        _ => match_integral!(from, T => printing(integer::<T>)),
    })
}

fn printing<T: Native>(print: impl Fn(T, &mut Vec<u8>) + Send + Sync + 'static) -> Function {
    Function::new(move |args, rows| {
        let values = args[0].values::<T>();
        build(rows, args[0].nulls(rows), |row, out| print(values[row], out)).into()
    })
}

fn integer<T: itoa::Integer>(value: T, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn zeros(count: i32, out: &mut Vec<u8>) {
    out.resize(out.len() + count.max(0) as usize, b'0');
}

/// A year past 9999 has a plus sign.
fn date(days: i32, out: &mut Vec<u8>) {
    let Civil { year, month, day } = Civil::from_days(days);
    match year {
        ..0 => out.push(b'-'),
        10_000.. => out.push(b'+'),
        _ => {}
    }
    zeros(3 - year.abs().max(1).ilog10() as i32, out);
    integer(year.abs(), out);
    for field in [month as u8, day as u8] {
        out.extend_from_slice(&[b'-', b'0' + field / 10, b'0' + field % 10]);
    }
}

/// Writes `digits` with `whole` of them before the point, which is left out if none follows it.
fn positional(digits: &[u8], whole: i32, out: &mut Vec<u8>) {
    let (before, after) = digits.split_at(whole.clamp(0, digits.len() as i32) as usize);
    out.extend_from_slice(before);
    zeros(whole.max(1) - before.len() as i32, out);
    if !after.is_empty() {
        out.push(b'.');
        zeros(-whole, out);
        out.extend_from_slice(after);
    }
}

/// Legacy mode uses `BigDecimal.toString`, which has an exponent below one millionth.
fn decimal<T: itoa::Integer>(value: T, scale: u8, is_plain: bool, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(value).as_bytes();
    let (sign, digits) = text.split_at(usize::from(text[0] == b'-'));
    out.extend_from_slice(sign);
    let whole = digits.len() as i32 - i32::from(scale);
    if is_plain || whole > -6 {
        return positional(digits, whole, out);
    }
    positional(digits, 1, out);
    out.push(b'E');
    integer(whole - 1, out);
}

/// Java's format: an exponent outside 0.001 to 10,000,000, and always a digit after the point.
pub fn floating<T: Float + LowerExp>(value: T, printer: Printer, out: &mut Vec<u8>) -> Option<()> {
    if value.is_nan() {
        out.extend_from_slice(b"NaN");
        return Some(());
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    if value.is_infinite() {
        out.extend_from_slice(b"Infinity");
        return Some(());
    }
    let number = printer.digits(value)?;
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number.significand).as_bytes();
    let whole = digits.len() as i32 + number.exponent;
    let shown = if (-2..8).contains(&whole) { whole } else { 1 };
    positional(digits, shown, out);
    if shown >= digits.len() as i32 {
        out.extend_from_slice(b".0");
    }
    if shown != whole {
        out.push(b'E');
        integer(whole - 1, out);
    }
    Some(())
}
