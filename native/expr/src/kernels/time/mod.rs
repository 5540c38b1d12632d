//! Date and timestamp functions in any time zone.
//!
//! An *instant* is microseconds since 1970-01-01 UTC, and a *local* time is microseconds since
//! 1970-01-01 on a zone's clock. A local time that a change of offset skips or repeats is deferred
//! to Spark.

pub mod arithmetic;
pub mod fields;
pub mod iso;
pub mod pattern;
pub mod text;
pub mod zone;

use super::calendar::CivilDate;

// Durations in microseconds.
pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// The day of a local time, as days since 1970-01-01.
#[inline]
pub fn days(local: i64) -> i32 {
    local.div_euclid(DAY) as i32
}

/// The local time at which a day starts, or `None` on overflow.
#[inline]
pub fn midnight(days: impl Into<i64>) -> Option<i64> {
    days.into().checked_mul(DAY)
}

/// Days since 1970-01-01, or `None` if the date does not exist or is out of range.
pub fn checked_days(date: CivilDate) -> Option<i32> {
    let exists = (1..=12).contains(&date.month) && (1..=date.month_length()).contains(&date.day);
    exists.then(|| date.to_days().try_into().ok())?
}
