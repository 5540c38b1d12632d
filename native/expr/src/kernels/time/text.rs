//! Formats and parses timestamps with a datetime pattern that is a literal.

use bellows_plan::DataType::{Date, Long, String, Timestamp, TimestampNtz};

use super::pattern::Pattern;
use super::zone::Zone;
use super::{SECOND, iso, midnight};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::kernels::string::bytes_reader;
use crate::rowwise::{WRITTEN, bytes, numbers};
use crate::vector::try_map1;

pub const FUNCTIONS: &[Descriptor] = &[
    function("date_format", |signature| {
        signature
            .require_types(&[Timestamp, String], String)
            .and_then(|()| bind_format(signature, 1))
    }),
    function("from_unix_time", |signature| {
        signature
            .require_types(&[Long, String], String)
            .and_then(|()| bind_format(signature, SECOND))
    }),
    function("get_timestamp", |signature| {
        bind_parse(signature, 1).filter(|_| matches!(signature.result, Timestamp | TimestampNtz))
    }),
    function("unix_timestamp", unix_timestamp),
];

/// The pattern in the call's second argument.
fn pattern(signature: &Signature) -> Option<Pattern> {
    iso::require_non_legacy_policy(signature.options)?;
    Pattern::new(signature.literal_text(1)?)
}

/// Binds a function that formats its first argument, a time since 1970, in units of `unit`
/// microseconds.
fn bind_format(signature: &Signature, unit: i64) -> Option<Function> {
    let (pattern, zone) = (pattern(signature)?, Zone::from_option(signature, "zone")?);
    // A trial run declines a pattern that has an unsupported field.
    pattern.format(0, 0, &mut Vec::new())?;
    let function = Function::new(move |args, rows| {
        let count = args[0].reader::<i64>();
        bytes(rows, args[0].nulls(rows), |row, out| {
            let instant = count(row).checked_mul(unit)?;
            let local = zone.to_local(instant)?;
            pattern.format(local, local - instant, out).and(WRITTEN)
        })
    });
    Some(function.deferring())
}

/// Binds a function that parses text to a time since 1970, in units of `unit` microseconds.
fn bind_parse(signature: &Signature, unit: i64) -> Option<Function> {
    let pattern = (*signature.args == [String, String])
        .then(|| pattern(signature))?
        .filter(|pattern| pattern.can_parse(*signature.result != TimestampNtz))?;
    let zone = if *signature.result == TimestampNtz {
        Zone::utc()
    } else {
        Zone::from_option(signature, "zone")?
    };
    let function = Function::new(move |args, rows| {
        let text = bytes_reader(&args[0]);
        numbers(rows, args[0].nulls(rows), |row| {
            Some(pattern.parse_instant(text(row), &zone)? / unit)
        })
    });
    Some(function.deferring())
}

/// The pattern is used only if the input is a string.
fn unix_timestamp(signature: &Signature) -> Option<Function> {
    let ([input, String], Long) = (signature.args, signature.result) else { return None };
    signature.literal_text(1)?;
    match input {
        Timestamp | TimestampNtz => Some(Function::new(|args, _| {
            crate::vector::map1(&args[0], |micros: i64| micros / SECOND)
        })),
        Date => {
            let zone = Zone::from_option(signature, "zone")?;
            let seconds = move |date: i32| Some(zone.to_instant(midnight(date)?)? / SECOND);
            Some(Function::new(move |args, _| try_map1(&args[0], &seconds)).deferring())
        }
        _ => bind_parse(signature, SECOND),
    }
}
