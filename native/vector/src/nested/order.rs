//! Turns structs and arrays into bytes that compare as the values do in Spark.

use arrow_array::{Array, ArrayRef};
use bellows_plan::{DataType, Physical};

use super::{Part, Slots};
use crate::build;

/// The type must be nested, and ordered. Inside a value, nulls come first and a prefix is less.
pub fn order_keys(array: &dyn Array, data_type: &DataType) -> ArrayRef {
    let part = Part::of(array);
    build(array.len(), array.nulls().cloned(), |row, out| {
        part(row).into_iter().for_each(|part| variable(part, data_type, out))
    })
}

fn variable(part: Part, data_type: &DataType, out: &mut Vec<u8>) {
    match data_type {
        DataType::Struct(fields) => {
            let slots = part.fields(fields.len());
            fields.iter().enumerate().for_each(|(index, field)| slot(&slots, index, field, out));
        }
        DataType::Array(element) => {
            let slots = part.elements(element);
            (0..slots.len).for_each(|index| slot(&slots, index, element, out));
            out.push(0);
        }
        _ => {
            for &byte in part.bytes {
                // Zero ends the string, so it and one are escaped.
                if byte <= 1 {
                    out.push(1);
                }
                out.push(byte);
            }
            out.push(0);
        }
    }
}

fn slot(slots: &Slots, index: usize, data_type: &DataType, out: &mut Vec<u8>) {
    if slots.is_null(index) {
        return out.push(1);
    }
    out.push(2);
    let physical = data_type.physical();
    let (value, width) = match physical {
        Physical::Bytes => return variable(slots.part(index), data_type, out),
        Physical::Bool | Physical::I8 => (slots.get::<i8>(index).into(), 1),
        Physical::I16 => (slots.get::<i16>(index).into(), 2),
        Physical::I32 => (slots.get::<i32>(index).into(), 4),
        Physical::I64 => (slots.get::<i64>(index).into(), 8),
        Physical::I128 => (slots.get::<i128>(index), 16),
        Physical::F32 => (crate::floating_rank(slots.get::<f32>(index).into()).into(), 8),
        Physical::F64 => (crate::floating_rank(slots.get(index)).into(), 8),
    };
    out.extend_from_slice(&(value ^ 1 << (8 * width - 1)).to_be_bytes()[16 - width..]);
}
