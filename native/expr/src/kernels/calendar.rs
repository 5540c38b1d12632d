//! The proleptic Gregorian calendar, over the whole range of Spark's dates: 32-bit counts of days
//! since 1970-01-01.

/// Days in 400 years, after which the calendar repeats.
const ERA: i64 = 146_097;
/// Days from 0000-03-01 to 1970-01-01. The conversions start each year in March, so that a leap day
/// is the last day of its year.
const EPOCH: i64 = 719_468;

/// A date as its year, month and day. The month and the day count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CivilDate {
    pub year: i32,
    pub month: i32,
    pub day: i32,
}

impl CivilDate {
    #[inline]
    pub fn from_days(days: i32) -> Self {
        // Adding this many eras makes every day number positive, and unsigned division is cheaper
        // than signed.
        const ERAS: i64 = 14_700;
        // Count in quarter days, so that a mean century (146,097) and a mean year (1,461) are whole
        // numbers. `+ 3` and `| 3` round up to the day's last quarter, which puts the extra leap
        // day at the end of each period.
        let quarter_days = 4 * (i64::from(days) + EPOCH + ERAS * ERA) as u64 + 3;
        let century = (quarter_days / ERA as u64) as i32;
        let in_century = (quarter_days % ERA as u64) as u32 | 3;
        // `day_of_year` and `from_march` count from 0 at March 1. From March, each five months have
        // 153 days, so month `m` starts on day `(153 * m + 2) / 5`.
        let day_of_year = in_century % 1461 / 4;
        let from_march = (5 * day_of_year + 2) / 153;
        let is_next_year = from_march >= 10;
        Self {
            year: century * 100 + (in_century / 1461) as i32 - ERAS as i32 * 400
                + i32::from(is_next_year),
            month: from_march as i32 + if is_next_year { -9 } else { 3 },
            day: (day_of_year - (153 * from_march + 2) / 5 + 1) as i32,
        }
    }

    /// Days since 1970-01-01. The result may be outside the 32-bit range of a date.
    pub fn to_days(self) -> i64 {
        // Years start in March, as in `from_days`, so January and February belong to the year
        // before. `(month + 9) % 12` is the number of months since March.
        let year = i64::from(self.year) - i64::from(self.month <= 2);
        let day_of_year = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + i64::from(day_of_year) - EPOCH
    }

    /// If the new month is too short for the day, the result is that month's last day.
    pub fn plus_months(self, months: i32) -> Self {
        let months = i64::from(self.year) * 12 + i64::from(self.month - 1) + i64::from(months);
        let date = Self {
            year: months.div_euclid(12) as i32,
            month: months.rem_euclid(12) as i32 + 1,
            ..self
        };
        Self { day: date.day.min(date.month_length()), ..date }
    }

    pub fn month_length(self) -> i32 {
        match self.month {
            2 => {
                28 + i32::from(self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0))
            }
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }
}

pub const DAY_NAMES: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The day of the week, with Monday as 0.
pub fn weekday(days: i32) -> i32 {
    // Day 0, 1970-01-01, was a Thursday.
    (days.rem_euclid(7) + 3) % 7
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_the_range_are_javas() {
        assert_eq!(
            CivilDate::from_days(i32::MIN),
            CivilDate { year: -5_877_641, month: 6, day: 23 }
        );
        assert_eq!(
            CivilDate::from_days(i32::MAX),
            CivilDate { year: 5_881_580, month: 7, day: 11 }
        );
    }

    #[test]
    fn each_day_follows_the_last() {
        let mut date = CivilDate { year: -1, month: 1, day: 1 };
        for days in -719_893..200_000 {
            assert_eq!((CivilDate::from_days(days), date.to_days()), (date, days.into()));
            date = match date {
                _ if date.day < date.month_length() => CivilDate { day: date.day + 1, ..date },
                CivilDate { month: 12, year, .. } => CivilDate { year: year + 1, month: 1, day: 1 },
                _ => CivilDate { month: date.month + 1, day: 1, ..date },
            };
        }
    }
}
