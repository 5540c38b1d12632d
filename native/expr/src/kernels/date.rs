//! Date arithmetic, and the extraction of fields from dates.

use bellows_plan::DataType;

use super::calendar::CivilDate;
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

/// Binds `date_add` (`sign` is 1) or `date_sub` (-1). Spark lets the day number wrap, even in ANSI
/// mode.
fn add_days(signature: &Signature, sign: i32) -> Option<Function> {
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
    add_days(signature, 1)
}

pub fn subtract(signature: &Signature) -> Option<Function> {
    add_days(signature, -1)
}

pub fn difference(signature: &Signature) -> Option<Function> {
    signature
        .has_types(&[DataType::Date, DataType::Date], DataType::Int)
        .then(|| Function::new(|args, rows| map2(args, rows, i32::wrapping_sub)))
}

/// Spark throws in every mode if the result is out of range.
pub fn add_months(signature: &Signature) -> Option<Function> {
    let ([DataType::Date, DataType::Int | DataType::YearMonthInterval], DataType::Date) =
        (signature.args, signature.result)
    else {
        return None;
    };
    let add = |days: i32, months: i32| {
        i32::try_from(CivilDate::from_days(days).plus_months(months).to_days()).ok()
    };
    Some(Function::new(move |args, rows| try_map2(args, rows, add)).throwing_if(true))
}

fn unary(
    signature: &Signature,
    result: DataType,
    f: impl Fn(i32) -> i32 + Send + Sync + 'static,
) -> Option<Function> {
    signature
        .has_types(&[DataType::Date], result)
        .then(|| Function::new(move |args, _| map1(&args[0], &f)))
}

pub fn last_day(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Date, |days| {
        let date = CivilDate::from_days(days);
        days.wrapping_add(date.month_length() - date.day)
    })
}

pub fn year(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| CivilDate::from_days(days).year)
}

pub fn quarter(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| (CivilDate::from_days(days).month + 2) / 3)
}

pub fn month(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| CivilDate::from_days(days).month)
}

pub fn day_of_month(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| CivilDate::from_days(days).day)
}

pub fn day_of_year(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| {
        // Day 0 of January is the last day of the year before.
        (i64::from(days) - CivilDate { month: 1, day: 0, ..CivilDate::from_days(days) }.to_days())
            as i32
    })
}

/// Returns 1 for Sunday. Day 0, 1970-01-01, was a Thursday.
pub fn day_of_week(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, |days| (days.rem_euclid(7) + 4) % 7 + 1)
}

/// Returns 0 for Monday.
pub fn weekday(signature: &Signature) -> Option<Function> {
    unary(signature, DataType::Int, super::calendar::weekday)
}
