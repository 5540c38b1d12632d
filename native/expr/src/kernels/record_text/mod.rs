//! `to_json` and `to_csv`, which also make the lines of the JSON and CSV files that Bellows writes.
//!
//! A call's arguments are the value, and for `to_json` then its type's field names as literals. A
//! row is deferred if it has a value that Spark's writer treats specially.

mod csv;
mod json;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::{Native, values};
use num_traits::Float;

use super::cast::print::{print_decimal, print_floating, print_integer};
use super::float_digits::FloatPrinter;
use super::time::pattern::Pattern;
use super::time::zone::Zone;
use super::time::{iso, midnight};
use crate::descriptor::{Descriptor, function};
use crate::function::Signature;

pub const FUNCTIONS: &[Descriptor] =
    &[function("to_csv", csv::to_csv), function("to_json", json::to_json)];

/// Appends the text of one row's value, which is not null.
type Printer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Option<()> + 'a>;

/// How a call prints flat values.
struct Formats {
    floats: FloatPrinter,
    zone: Zone,
    /// The pattern of each kind of date or timestamp that the call's type has.
    patterns: Vec<(DataType, Pattern)>,
}

impl Formats {
    /// Returns `None` if the call's value has a type or a pattern that cannot be printed.
    fn new(signature: &Signature) -> Option<Self> {
        use DataType::*;
        let value = signature.args.first().filter(|_| *signature.result == String)?;
        let is_unprintable = |part: &DataType| match part {
            Map(entry) => entry[0] != String,
            Boolean | Float | Double | Decimal { .. } | String | Struct(_) | Array(_) => false,
            Date | Timestamp | TimestampNtz => false,
            other => !other.is_integral(),
        };
        (!value.contains(is_unprintable)).then_some(())?;
        // Each type with its option, and the pattern letters for which it has no field.
        let kinds = [
            (Date, "dateFormat", "HhamsSX"),
            (Timestamp, "timestampFormat", ""),
            (TimestampNtz, "timestampNTZFormat", "X"),
        ];
        let mut patterns = Vec::new();
        for (kind, option, missing) in kinds {
            if value.contains(|part| *part == kind) {
                iso::require_non_legacy_policy(signature.options)?;
                let pattern = Pattern::new(signature.option(option)?)
                    .filter(|pattern| !pattern.has_any(missing))?;
                pattern.format(0, 0, &mut Vec::new())?;
                patterns.push((kind, pattern));
            }
        }
        Some(Self {
            floats: FloatPrinter::for_jvm(signature)?,
            zone: Zone::from_option(signature, "zone")?,
            patterns,
        })
    }

    /// Prints a number, a boolean or a time, without quotes. A NaN or an infinity is deferred.
    fn printer<'a>(&'a self, array: &ArrayRef, data_type: &DataType) -> Printer<'a> {
        fn each<'a, T: Native>(
            array: &ArrayRef,
            print: impl Fn(T, &mut Vec<u8>) -> Option<()> + 'a,
        ) -> Printer<'a> {
            let values = values::<T>(array).to_vec();
            Box::new(move |row, out| print(values[row], out))
        }
        fn integers<'a, T: Native + itoa::Integer>(array: &ArrayRef, scale: u8) -> Printer<'a> {
            each(array, move |value: T, out| {
                if scale == 0 {
                    print_integer(value, out)
                } else {
                    print_decimal(value, scale, false, out)
                }
                Some(())
            })
        }
        fn floats<'a, T: Native + Float + std::fmt::LowerExp>(
            array: &ArrayRef,
            printer: FloatPrinter,
        ) -> Printer<'a> {
            each(array, move |value: T, out| {
                value.is_finite().then(|| print_floating(value, printer, out))?
            })
        }
        let scale = if let DataType::Decimal { scale, .. } = *data_type { scale } else { 0 };
        let pattern =
            self.patterns.iter().find(|(kind, _)| kind == data_type).map(|(_, pattern)| pattern);
        match (data_type, pattern, data_type.physical()) {
            (DataType::Date, Some(pattern), _) => {
                each(array, |days: i32, out| pattern.format(midnight(days)?, 0, out))
            }
            (DataType::Timestamp, Some(pattern), _) => each(array, |instant, out| {
                let local = self.zone.to_local(instant)?;
                pattern.format(local, local - instant, out)
            }),
            (_, Some(pattern), _) => each(array, |local, out| pattern.format(local, 0, out)),
            (.., PhysicalType::Bool) => {
                let bits = array.as_boolean().values().clone();
                Box::new(move |row, out| {
                    out.extend_from_slice(if bits.value(row) { b"true" } else { b"false" });
                    Some(())
                })
            }
            (.., PhysicalType::I8) => integers::<i8>(array, scale),
            (.., PhysicalType::I16) => integers::<i16>(array, scale),
            (.., PhysicalType::I32) => integers::<i32>(array, scale),
            (.., PhysicalType::I64) => integers::<i64>(array, scale),
            (.., PhysicalType::I128) => integers::<i128>(array, scale),
            (.., PhysicalType::F32) => floats::<f32>(array, self.floats),
            _ => floats::<f64>(array, self.floats),
        }
    }
}
