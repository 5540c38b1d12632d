//! Casts among dates and timestamps, where the time zone has one offset for all time.

use bellows_plan::{DataType, EvalMode};

use crate::function::{Function, Signature};
use crate::vector::{Vector, map1, try_map1};

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i128 = 86_400_000_000;

/// The microseconds that a type's local time is ahead of its stored value.
fn offset(data_type: &DataType, signature: &Signature) -> Option<i128> {
    match data_type {
        DataType::Date | DataType::TimestampNtz => Some(0),
        DataType::Timestamp => Some(
            i128::from(signature.option("zoneOffsetSeconds")?.parse::<i32>().ok()?)
                * i128::from(MICROS_PER_SECOND),
        ),
        _ => None,
    }
}

pub fn bind(from: &DataType, to: &DataType, signature: &Signature) -> Option<Function> {
    if (from, to) == (&DataType::Timestamp, &DataType::Long) {
        return Some(Function::new(|args, _| {
            map1(&args[0], |micros: i64| micros.div_euclid(MICROS_PER_SECOND))
        }));
    }
    let shift = offset(from, signature)? - offset(to, signature)?;
    // An overflow raises in legacy mode too.
    let raises = signature.mode != EvalMode::Try;
    match (from, to) {
        (_, DataType::Date) => Some(Function::new(move |args, _| {
            // Whole days come off first, so that the shift cannot overflow.
            let (day, shift) = (MICROS_PER_DAY as i64, shift as i64);
            map1(&args[0], |micros: i64| {
                (micros / day + (micros % day + shift).div_euclid(day)) as i32
            })
        })),

        (DataType::Date, _) => {
            let convert =
                move |days: i32| i64::try_from(i128::from(days) * MICROS_PER_DAY + shift).ok();
            Some(
                Function::new(move |args: &[Vector], _| try_map1(&args[0], convert))
                    .raising_if(raises),
            )
        }
        _ => {
            let convert = move |micros: i64| micros.checked_add(shift as i64);
            Some(
                Function::new(move |args: &[Vector], _| try_map1(&args[0], convert))
                    .raising_if(raises && shift != 0),
            )
        }
    }
}
