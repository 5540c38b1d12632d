//! Encodes structs and arrays as sort keys: byte strings whose order is Spark's order of the
//! values.

use arrow_array::{Array, ArrayRef};
use bellows_plan::{DataType, PhysicalType};

use super::{Part, Slots};
use crate::build;

/// Encodes each value as a sort key. The type must be nested, and [`DataType::is_ordered`]. As in
/// Spark, a null field or element sorts first, and an array sorts before a longer array that starts
/// with it.
pub fn order_keys(array: &dyn Array, data_type: &DataType) -> ArrayRef {
    let part = Part::of(array);
    build(array.len(), array.nulls().cloned(), |row, out| {
        part(row).into_iter().for_each(|part| encode_variable_length(part, data_type, out))
    })
}

/// Encodes a struct, an array or a string.
fn encode_variable_length(part: Part, data_type: &DataType, out: &mut Vec<u8>) {
    match data_type {
        DataType::Struct(fields) => {
            let slots = part.fields(fields.len());
            fields
                .iter()
                .enumerate()
                .for_each(|(index, field)| encode_slot(&slots, index, field, out));
        }
        DataType::Array(element) => {
            let slots = part.elements(element);
            (0..slots.len).for_each(|index| encode_slot(&slots, index, element, out));
            out.push(0);
        }
        _ => {
            for &byte in part.bytes {
                // A zero byte terminates the string, so the bytes 0 and 1 are escaped with a 1.
                if byte <= 1 {
                    out.push(1);
                }
                out.push(byte);
            }
            out.push(0);
        }
    }
}

/// Encodes one field or element, after a marker byte: 1 for null and 2 for a value. Both markers
/// sort after the 0 that terminates an array.
fn encode_slot(slots: &Slots, index: usize, data_type: &DataType, out: &mut Vec<u8>) {
    if slots.is_null(index) {
        return out.push(1);
    }
    out.push(2);
    let physical = data_type.physical();
    let (value, width) = match physical {
        PhysicalType::Bytes => return encode_variable_length(slots.part(index), data_type, out),
        PhysicalType::Bool | PhysicalType::I8 => (slots.get::<i8>(index).into(), 1),
        PhysicalType::I16 => (slots.get::<i16>(index).into(), 2),
        PhysicalType::I32 => (slots.get::<i32>(index).into(), 4),
        PhysicalType::I64 => (slots.get::<i64>(index).into(), 8),
        PhysicalType::I128 => (slots.get::<i128>(index), 16),
        PhysicalType::F32 => (crate::double_sort_key(slots.get::<f32>(index).into()).into(), 8),
        PhysicalType::F64 => (crate::double_sort_key(slots.get(index)).into(), 8),
    };
    // With the sign bit flipped, big-endian bytes sort in signed order.
    out.extend_from_slice(&(value ^ 1 << (8 * width - 1)).to_be_bytes()[16 - width..]);
}
