//! Truncates, shifts and subtracts dates and timestamps.

use bellows_plan::DataType::{
    self, Boolean, Date, DayTimeInterval, Double, Long, String, Timestamp, TimestampNtz,
};
use bellows_plan::Value;

use super::zone::Zone;
use super::{DAY, HOUR, MINUTE, SECOND, days, midnight};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::kernels::calendar::{Civil, DAY_NAMES, weekday};
use crate::rowwise::numbers;
use crate::vector::{any_null, try_map1, try_map2};

pub const FUNCTIONS: &[Descriptor] = &[
    function("convert_timezone", convert),
    function("from_utc_timestamp", |signature| shift(signature, Zone::to_local)),
    function("months_between", months_between),
    function("next_day", next_day),
    function("subtract_dates", subtract_dates),
    function("subtract_timestamps", subtract_timestamps),
    function("timestamp_add", add_units),
    function("timestamp_add_interval", add_interval),
    function("timestamp_diff", difference_in_units),
    function("to_utc_timestamp", |signature| shift(signature, Zone::to_instant)),
    function("trunc_date", trunc_date),
    function("trunc_timestamp", trunc_timestamp),
];

#[derive(Clone, Copy)]
enum Level {
    /// This many microseconds.
    Fixed(i64),
    Week,
    Months(i32),
}

impl Level {
    fn of(unit: &str) -> Option<Self> {
        Some(match unit.to_ascii_uppercase().as_str() {
            "MICROSECOND" => Self::Fixed(1),
            "MILLISECOND" => Self::Fixed(1000),
            "SECOND" => Self::Fixed(SECOND),
            "MINUTE" => Self::Fixed(MINUTE),
            "HOUR" => Self::Fixed(HOUR),
            "DAY" | "DD" => Self::Fixed(DAY),
            "WEEK" => Self::Week,
            "MON" | "MONTH" | "MM" => Self::Months(1),
            "QUARTER" => Self::Months(3),
            "YEAR" | "YYYY" | "YY" => Self::Months(12),
            _ => return None,
        })
    }

    #[inline]
    fn truncate(self, local: i64) -> Option<i64> {
        match self {
            // A constant divisor needs no division.
            Self::Fixed(DAY) => local.checked_sub(local.rem_euclid(DAY)),
            Self::Fixed(HOUR) => local.checked_sub(local.rem_euclid(HOUR)),
            Self::Fixed(MINUTE) => local.checked_sub(local.rem_euclid(MINUTE)),
            Self::Fixed(unit) => local.checked_sub(local.rem_euclid(unit)),
            Self::Week => midnight(days(local) - weekday(days(local))),
            Self::Months(months) => {
                let date = Civil::from_days(days(local));
                midnight(
                    Civil { month: date.month - (date.month - 1) % months, day: 1, ..date }
                        .to_days(),
                )
            }
        }
    }
}

fn trunc_date(signature: &Signature) -> Option<Function> {
    signature.expect(&[Date, String], Date)?;
    let level = Level::of(signature.text(1)?).filter(|level| !matches!(level, Level::Fixed(_)))?;
    let truncate = move |date: i32| Some(days(level.truncate(midnight(date)?)?));
    Some(Function::new(move |args, _| try_map1(&args[0], truncate)).deferring(true))
}

fn trunc_timestamp(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, Timestamp], Timestamp)?;
    let (level, zone) = (Level::of(signature.text(0)?)?, Zone::of(signature, "zone")?);
    let truncate = move |instant| zone.to_instant(level.truncate(zone.to_local(instant)?)?);
    Some(Function::new(move |args, _| try_map1(&args[1], &truncate)).deferring(true))
}

fn shift(
    signature: &Signature,
    f: impl Fn(&Zone, i64) -> Option<i64> + Send + Sync + 'static,
) -> Option<Function> {
    signature.expect(&[Timestamp, String], Timestamp)?;
    let zone = Zone::of(signature, "zone")?;
    Some(
        Function::new(move |args, _| try_map1(&args[0], |micros| f(&zone, micros))).deferring(true),
    )
}

fn convert(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String, TimestampNtz], TimestampNtz)?;
    let (from, to) = (Zone::of(signature, "from")?, Zone::of(signature, "to")?);
    Some(
        Function::new(move |args, _| {
            try_map1(&args[2], |local| to.to_local(from.to_instant(local)?))
        })
        .deferring(true),
    )
}

fn next_day(signature: &Signature) -> Option<Function> {
    signature.expect(&[Date, String], Date)?;
    let name = signature.text(1)?;
    let is_named = |day: &&str| {
        [2, 3, day.len()].iter().any(|&length| day[..length].eq_ignore_ascii_case(name))
    };
    let wanted = DAY_NAMES.iter().position(is_named)? as i32;
    let next = move |date: i32| midnight(date).map(|_| date + (wanted + 6 - weekday(date)) % 7 + 1);
    Some(Function::new(move |args, _| try_map1(&args[0], next)).deferring(false))
}

/// The zone of an argument that is a timestamp of either kind.
fn zone_of(signature: &Signature, arg: usize) -> Option<Zone> {
    Zone::for_type(
        signature,
        signature.args.get(arg).filter(|arg| matches!(arg, Timestamp | TimestampNtz))?,
    )
}

/// Whole days move the local time, and the rest the instant.
fn plus_micros(zone: &Zone, instant: i64, micros: i64) -> Option<i64> {
    let moved = match micros / DAY {
        0 => instant,
        days => zone.to_instant(zone.to_local(instant)?.checked_add(days * DAY)?)?,
    };
    moved.checked_add(micros % DAY)
}

fn plus_months(zone: &Zone, instant: i64, months: i64) -> Option<i64> {
    let local = zone.to_local(instant)?;
    let date = Civil::from_days(days(local)).plus_months(months.try_into().ok()?);
    zone.to_instant(midnight(date.to_days())?.checked_add(local.rem_euclid(DAY))?)
}

fn add_interval(signature: &Signature) -> Option<Function> {
    let zone = zone_of(signature, 0).filter(|_| signature.args[0] == *signature.result)?;
    let function = match signature.args[1..] {
        [DayTimeInterval] => Function::new(move |args, rows| {
            try_map2(args, rows, |instant, micros| plus_micros(&zone, instant, micros))
        }),
        [DataType::YearMonthInterval] => Function::new(move |args, rows| {
            let (instant, months) = (args[0].at::<i64>(), args[1].at::<i32>());
            numbers(rows, any_null(args, rows), |row| {
                plus_months(&zone, instant(row), months(row).into())
            })
        }),
        _ => return None,
    };
    Some(function.deferring(true))
}

fn add_units(signature: &Signature) -> Option<Function> {
    let zone = zone_of(signature, 1)
        .filter(|_| signature.is(&[Long, signature.result.clone()], signature.args[1].clone()))?;
    let level = signature.option("unit").filter(|unit| unit.len() > 2).and_then(Level::of)?;
    let add = move |count: i64, instant: i64| {
        let count = i64::from(i32::try_from(count).ok()?);
        match level {
            Level::Fixed(DAY) => plus_micros(&zone, instant, count.checked_mul(DAY)?),
            Level::Fixed(unit) => instant.checked_add(count.checked_mul(unit)?),
            Level::Week => plus_micros(&zone, instant, count.checked_mul(7 * DAY)?),
            Level::Months(months) => plus_months(&zone, instant, count * i64::from(months)),
        }
    };
    Some(Function::new(move |args, rows| try_map2(args, rows, &add)).deferring(true))
}

/// `f` takes the second local time less the first.
fn between(
    signature: &Signature,
    result: DataType,
    f: impl Fn(i64) -> Option<i64> + Send + Sync + 'static,
) -> Option<Function> {
    let zone = zone_of(signature, 0)?;
    signature.expect(&[signature.args[0].clone(), signature.args[0].clone()], result)?;
    let difference =
        move |first, second| f(zone.to_local(second)?.checked_sub(zone.to_local(first)?)?);
    Some(Function::new(move |args, rows| try_map2(args, rows, &difference)).deferring(true))
}

fn subtract_timestamps(signature: &Signature) -> Option<Function> {
    between(signature, DayTimeInterval, i64::checked_neg)
}

/// For units of a fixed length, in local time.
fn difference_in_units(signature: &Signature) -> Option<Function> {
    let unit = match Level::of(signature.option("unit").filter(|unit| unit.len() > 2)?)? {
        Level::Fixed(unit) => unit,
        Level::Week => 7 * DAY,
        Level::Months(_) => return None,
    };
    between(signature, Long, move |micros| Some(micros / unit))
}

fn subtract_dates(signature: &Signature) -> Option<Function> {
    signature.expect(&[Date, Date], DayTimeInterval)?;
    Some(
        Function::new(|args, rows| {
            try_map2(args, rows, |end: i32, start| midnight(end.checked_sub(start)?))
        })
        .deferring(true),
    )
}

/// Whole months between the same or the last days of months, and otherwise months of 31 days.
fn months_between(signature: &Signature) -> Option<Function> {
    signature.expect(&[Timestamp, Timestamp, Boolean], Double)?;
    let (&Value::Boolean(rounds), zone) = (signature.literals[2]?, Zone::of(signature, "zone")?)
    else {
        return None;
    };
    let split = move |instant: i64| {
        let day = days(zone.to_local(instant)?);
        Some((Civil::from_days(day), (instant - zone.to_instant(midnight(day)?)?) / SECOND))
    };
    let months = move |end: i64, start: i64| {
        let ((end, end_seconds), (start, start_seconds)) = (split(end)?, split(start)?);
        let whole = f64::from((end.year - start.year) * 12 + end.month - start.month);
        if end.day == start.day
            || (end.day == end.month_length() && start.day == start.month_length())
        {
            return Some(whole);
        }
        let seconds = i64::from(end.day - start.day) * 86_400 + end_seconds - start_seconds;
        let months = whole + seconds as f64 / (31.0 * 86_400.0);
        Some(if rounds { ((months * 1e8 + 0.5).floor() + 0.0) / 1e8 } else { months })
    };
    Some(Function::new(move |args, rows| try_map2(&args[..2], rows, &months)).deferring(true))
}
