//! Casts to strings.

use std::fmt::LowerExp;

use arrow_array::cast::AsArray;
use bellows_plan::{DataType, EvalMode, PhysicalType};
use bellows_vector::Native;
use num_traits::Float;

use crate::function::{Function, Signature};
use crate::kernels::calendar::CivilDate;
use crate::kernels::float_digits::FloatPrinter;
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
        DataType::Date => iso::require_non_legacy_policy(signature.options)
            .map(|()| printer_kernel(print_date))?,
        DataType::Timestamp | DataType::TimestampNtz => {
            let zone = iso::require_non_legacy_policy(signature.options)
                .and_then(|()| Zone::for_type(signature, from))?;
            let function = Function::new(move |args, rows| {
                let instant = args[0].reader::<i64>();
                bytes(rows, args[0].nulls(rows), |row, out| {
                    iso::print(zone.to_local(instant(row))?, out).and(WRITTEN)
                })
            });
            function.deferring().spark_throws_if(false)
        }
        DataType::Decimal { scale, .. } => {
            let never_scientific = signature.mode != EvalMode::Legacy;
            match from.physical() {
                PhysicalType::I64 => printer_kernel(move |value: i64, out| {
                    print_decimal(value, scale, never_scientific, out)
                }),
                _ => printer_kernel(move |value: i128, out| {
                    print_decimal(value, scale, never_scientific, out)
                }),
            }
        }
        DataType::Float | DataType::Double => {
            let printer = FloatPrinter::for_jvm(signature)?;
            let function = match_floating!(from, T => Function::new(move |args, rows| {
                let values = args[0].values::<T>();
                bytes(rows, args[0].nulls(rows), |row, out| print_floating(values[row], printer, out).and(WRITTEN))
            }));
            printer.handle_failures(function, false)
        }
        _ => match_integral!(from, T => printer_kernel(print_integer::<T>)),
    })
}

fn printer_kernel<T: Native>(print: impl Fn(T, &mut Vec<u8>) + Send + Sync + 'static) -> Function {
    Function::new(move |args, rows| {
        let values = args[0].values::<T>();
        build(rows, args[0].nulls(rows), |row, out| print(values[row], out)).into()
    })
}

pub fn print_integer<T: itoa::Integer>(value: T, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn print_zeros(count: i32, out: &mut Vec<u8>) {
    out.resize(out.len() + count.max(0) as usize, b'0');
}

/// Prints `yyyy-MM-dd`. A year after 9999 has a plus sign.
fn print_date(days: i32, out: &mut Vec<u8>) {
    let CivilDate { year, month, day } = CivilDate::from_days(days);
    match year {
        ..0 => out.push(b'-'),
        10_000.. => out.push(b'+'),
        _ => {}
    }
    // Pad the year to four digits.
    print_zeros(3 - year.abs().max(1).ilog10() as i32, out);
    print_integer(year.abs(), out);
    for field in [month as u8, day as u8] {
        out.extend_from_slice(&[b'-', b'0' + field / 10, b'0' + field % 10]);
    }
}

/// Prints `digits` without an exponent, with the decimal point after `integer_digits` of them, and
/// pads with zeros as needed. The point is left out if no digit follows it.
fn print_positional(digits: &[u8], integer_digits: i32, out: &mut Vec<u8>) {
    let (before, after) = digits.split_at(integer_digits.clamp(0, digits.len() as i32) as usize);
    out.extend_from_slice(before);
    print_zeros(integer_digits.max(1) - before.len() as i32, out);
    if !after.is_empty() {
        out.push(b'.');
        print_zeros(-integer_digits, out);
        out.extend_from_slice(after);
    }
}

/// `never_scientific` is false in legacy mode, where Spark uses `BigDecimal.toString`. That prints
/// an exponent for magnitudes below 1e-6.
pub fn print_decimal<T: itoa::Integer>(
    value: T,
    scale: u8,
    never_scientific: bool,
    out: &mut Vec<u8>,
) {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(value).as_bytes();
    let (sign, digits) = text.split_at(usize::from(text[0] == b'-'));
    out.extend_from_slice(sign);
    let integer_digits = digits.len() as i32 - i32::from(scale);
    if never_scientific || integer_digits > -6 {
        return print_positional(digits, integer_digits, out);
    }
    print_positional(digits, 1, out);
    out.push(b'E');
    print_integer(integer_digits - 1, out);
}

/// Prints in Java's format, which always has a digit after the point, and has an exponent outside
/// the range 0.001 to 10,000,000. Returns `None` if `printer` cannot give the digits.
pub fn print_floating<T: Float + LowerExp>(
    value: T,
    printer: FloatPrinter,
    out: &mut Vec<u8>,
) -> Option<()> {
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
    let integer_digits = digits.len() as i32 + number.exponent;
    // `integer_digits` is -2 for 0.001, and 8 for 10,000,000.
    let point_position = if (-2..8).contains(&integer_digits) { integer_digits } else { 1 };
    print_positional(digits, point_position, out);
    if point_position >= digits.len() as i32 {
        out.extend_from_slice(b".0");
    }
    if point_position != integer_digits {
        out.push(b'E');
        print_integer(integer_digits - 1, out);
    }
    Some(())
}
