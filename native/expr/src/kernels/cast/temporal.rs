//! Casts among dates and timestamps.

use bellows_plan::{DataType, EvalMode};

use crate::function::{Function, Signature};
use crate::kernels::time::zone::Zone;
use crate::kernels::time::{DAY, SECOND, days, midnight};
use crate::vector::{Vector, map1, try_map1};

pub fn bind(from: &DataType, to: &DataType, signature: &Signature) -> Option<Function> {
    if (from, to) == (&DataType::Timestamp, &DataType::Long) {
        return Some(Function::new(|args, _| {
            map1(&args[0], |micros: i64| micros.div_euclid(SECOND))
        }));
    }
    let (source, target) = (Zone::for_type(signature, from)?, Zone::for_type(signature, to)?);
    // An overflow throws in both ANSI and legacy mode.
    let throws = signature.mode != EvalMode::Try;
    // If both zones have a fixed offset, the cast only adds `shift`. Otherwise it looks up each
    // row's offset.
    let Some(shift) =
        source.fixed_offset().zip(target.fixed_offset()).map(|(source, target)| source - target)
    else {
        return Some(match (from, to) {
            (_, DataType::Date) => Function::new(move |args, _| {
                try_map1(&args[0], |instant| source.to_local(instant).map(days))
            })
            .deferring()
            .spark_throws_if(false),
            (DataType::Date, _) => Function::new(move |args, _| {
                try_map1(&args[0], |date: i32| target.to_instant(midnight(date)?))
            })
            .deferring()
            .spark_throws_if(throws),
            _ => Function::new(move |args, _| {
                try_map1(&args[0], |micros| target.to_instant(source.to_local(micros)?))
            })
            .deferring()
            .spark_throws_if(throws),
        });
    };
    match (from, to) {
        (_, DataType::Date) => Some(Function::new(move |args, _| {
            // Whole days are split off first, so that adding the shift cannot overflow.
            map1(&args[0], |micros: i64| {
                (micros / DAY + (micros % DAY + shift).div_euclid(DAY)) as i32
            })
        })),

        (DataType::Date, _) => {
            let convert = move |days: i32| {
                i64::try_from(i128::from(days) * i128::from(DAY) + i128::from(shift)).ok()
            };
            Some(
                Function::new(move |args: &[Vector], _| try_map1(&args[0], convert))
                    .throwing_if(throws),
            )
        }
        _ => {
            let convert = move |micros: i64| micros.checked_add(shift);
            Some(
                Function::new(move |args: &[Vector], _| try_map1(&args[0], convert))
                    .throwing_if(throws && shift != 0),
            )
        }
    }
}
