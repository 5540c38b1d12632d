//! Extracts fields from dates and timestamps, and converts them to and from counts of units since
//! 1970.

use bellows_plan::DataType::{self, Date, Int, Long, String, Timestamp};
use bellows_vector::Native;

use super::zone::Zone;
use super::{DAY, HOUR, MINUTE, SECOND, checked_days};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::kernels::calendar::{CivilDate, DAY_NAMES, MONTH_NAMES, weekday};
use crate::kernels::match_integral;
use crate::kernels::string::build;
use crate::rowwise::numbers;
use crate::vector::{any_null, map1, try_map1};

pub const FUNCTIONS: &[Descriptor] = &[
    function("date_from_unix_date", |signature| unchanged(signature, Int, Date)),
    function("day_name", |signature| {
        short_name(signature, |days| DAY_NAMES[weekday(days) as usize])
    }),
    function("hour", |signature| time_field(signature, Int, |time| (time / HOUR) as i32)),
    function("make_date", make_date),
    function("micros_to_timestamp", |signature| from_units(signature, 1)),
    function("millis_to_timestamp", |signature| from_units(signature, 1000)),
    function("minute", |signature| time_field(signature, Int, |time| (time / MINUTE % 60) as i32)),
    function("month_name", |signature| {
        short_name(signature, |days| MONTH_NAMES[CivilDate::from_days(days).month as usize - 1])
    }),
    function("precise_timestamp_conversion", reinterpret),
    function("second", |signature| time_field(signature, Int, |time| (time / SECOND % 60) as i32)),
    function("second_with_fraction", |signature| {
        time_field(signature, DataType::Decimal { precision: 8, scale: 6 }, |time| time % MINUTE)
    }),
    function("seconds_to_timestamp", |signature| from_units(signature, SECOND)),
    function("unix_date", |signature| unchanged(signature, Date, Int)),
    function("unix_micros", to_units::<1>),
    function("unix_millis", to_units::<1000>),
    function("unix_seconds", to_units::<SECOND>),
    function("week_of_year", |signature| {
        week_field(signature, |thursday, year| {
            (thursday - CivilDate { year, month: 1, day: 1 }.to_days()) as i32 / 7 + 1
        })
    }),
    function("year_of_week", |signature| week_field(signature, |_, year| year)),
];

fn unchanged(signature: &Signature, from: DataType, to: DataType) -> Option<Function> {
    signature.has_types(&[from], to).then(|| Function::new(|args, _| args[0].array.clone().into()))
}

/// Spark's `PreciseTimestampConversion`, which time windows use to compute on a timestamp's
/// microseconds. The values are unchanged.
fn reinterpret(signature: &Signature) -> Option<Function> {
    let is_micros =
        |data_type: &DataType| matches!(data_type, Long | Timestamp | DataType::TimestampNtz);
    let from =
        signature.args.first().filter(|from| is_micros(from) && is_micros(signature.result))?;
    unchanged(signature, from.clone(), signature.result.clone())
}

/// Binds a field of the time of day. `f` receives the microseconds since local midnight.
fn time_field<R: Native>(
    signature: &Signature,
    result: DataType,
    f: impl Fn(i64) -> R + Send + Sync + 'static,
) -> Option<Function> {
    let [input @ (Timestamp | DataType::TimestampNtz)] = signature.args else { return None };
    let zone = Zone::for_type(signature, input).filter(|_| *signature.result == result)?;
    let field = move |instant| Some(f(zone.to_local(instant)?.rem_euclid(DAY)));
    Some(
        Function::new(move |args, _| try_map1(&args[0], &field)).deferring().spark_throws_if(false),
    )
}

/// Binds a field of the ISO week, which belongs to the year of its Thursday. `f` receives that
/// Thursday's day number and year.
fn week_field(signature: &Signature, f: fn(i64, i32) -> i32) -> Option<Function> {
    signature.require_types(&[Date], Int)?;
    let field = move |days: i32| {
        // `weekday` counts from Monday as 0, so Thursday is 3.
        let thursday = days.checked_add(3 - weekday(days))?;
        Some(f(thursday.into(), CivilDate::from_days(thursday).year))
    };
    Some(Function::new(move |args, _| try_map1(&args[0], field)).deferring().spark_throws_if(false))
}

/// Binds a function that returns the first three letters of a day's or a month's name.
fn short_name(signature: &Signature, f: fn(i32) -> &'static str) -> Option<Function> {
    signature.require_types(&[Date], String)?;
    Some(Function::new(move |args, rows| {
        let days = args[0].reader::<i32>();
        build(rows, args[0].nulls(rows), |row, out| {
            out.extend_from_slice(&f(days(row)).as_bytes()[..3])
        })
        .into()
    }))
}

fn make_date(signature: &Signature) -> Option<Function> {
    signature.require_types(&[Int, Int, Int], Date)?;
    let function = Function::new(|args, rows| {
        let [year, month, day] = [0, 1, 2].map(|arg| args[arg].reader::<i32>());
        numbers(rows, any_null(args, rows), |row| {
            checked_days(CivilDate { year: year(row), month: month(row), day: day(row) })
        })
    });
    Some(function.deferring())
}

/// Converts an integer count since 1970 to a timestamp. `unit` is in microseconds.
pub fn from_units(signature: &Signature, unit: i64) -> Option<Function> {
    let ([input], Timestamp) = (signature.args, signature.result) else { return None };
    let function = match_integral!(input, T => Function::new(move |args, _| {
        try_map1(&args[0], |count: T| num_traits::AsPrimitive::<i64>::as_(count).checked_mul(unit))
    }));
    Some(if unit == 1 { function } else { function.deferring() })
}

fn to_units<const UNIT: i64>(signature: &Signature) -> Option<Function> {
    signature
        .has_types(&[Timestamp], Long)
        .then(|| Function::new(|args, _| map1(&args[0], |micros: i64| micros.div_euclid(UNIT))))
}
