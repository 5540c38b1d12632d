//! Arithmetic on dates, and their fields.

use bellows_plan::DataType;

use super::calendar::Civil;
use super::match_integral;
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::vector::{Vector, map1, map2, try_map2};

pub const FUNCTIONS: &[Descriptor] = &[
    function("add_months", add_months),
    function("date_add", add),
    function("date_diff", difference),
    function("date_sub", subtract),
    function("day_of_month", day_of_month),
    function("day_of_week", day_of_week),
    function("day_of_year", day_of_year),
    function("last_day", last_day),
    function("month", month),
    function("quarter", quarter),
    function("weekday", weekday),
    function("year", year),
];

/// Spark lets a day number wrap, even in ANSI mode.
fn shift(signature: &Signature, sign: i32) -> Option<Function> {
    let (
        [DataType::Date, days @ (DataType::Byte | DataType::Short | DataType::Int)],
        DataType::Date,
    ) = (signature.args, signature.result)
    else {
        return None;
    };
    Some(match_integral!(days, T => Function::new(move |args, rows| {
        let days = map1(&args[1], |days: T| num_traits::AsPrimitive::<i32>::as_(days).wrapping_mul(sign));
        let days = Vector { array: days.array, constant: args[1].constant };
        map2(&[args[0].clone(), days], rows, i32::wrapping_add)
    })))
}

pub fn add(signature: &Signature) -> Option<Function> {
    shift(signature, 1)
}

pub fn subtract(signature: &Signature) -> Option<Function> {
    shift(signature, -1)
}

pub fn difference(signature: &Signature) -> Option<Function> {
    signature
        .is(&[DataType::Date, DataType::Date], DataType::Int)
        .then(|| Function::new(|args, rows| map2(args, rows, i32::wrapping_sub)))
}

/// A result out of range raises in every mode.
pub fn add_months(signature: &Signature) -> Option<Function> {
    let ([DataType::Date, DataType::Int | DataType::YearMonthInterval], DataType::Date) =
        (signature.args, signature.result)
    else {
        return None;
    };
    let add = |days: i32, months: i32| {
        i32::try_from(Civil::from_days(days).plus_months(months).to_days()).ok()
    };
    Some(Function::new(move |args, rows| try_map2(args, rows, add)).raising_if(true))
}

fn unary(
    signature: &Signature,
    result: DataType,
    f: impl Fn(i32) -> i32 + Send + Sync + 'static,
) -> Option<Function> {
    signature
        .is(&[DataType::Date], result)
        .then(|| Function::new(move |args, _| map1(&args[0], &f)))
}

pub fn last_day(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Date, |days| {
        let date = Civil::from_days(days);
        days.wrapping_add(date.month_length() - date.day)
    })
}

pub fn year(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| Civil::from_days(days).year)
}

pub fn quarter(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| (Civil::from_days(days).month + 2) / 3)
}

pub fn month(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| Civil::from_days(days).month)
}

pub fn day_of_month(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| Civil::from_days(days).day)
}

pub fn day_of_year(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| {
        (i64::from(days) - Civil { month: 1, day: 0, ..Civil::from_days(days) }.to_days()) as i32
    })
}

/// Sunday is 1. Day zero was a Thursday.
pub fn day_of_week(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| (days.rem_euclid(7) + 4) % 7 + 1)
}

/// Monday is 0.
pub fn weekday(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, super::calendar::weekday)
}
