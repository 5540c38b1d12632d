//! Encodes values in Parquet's `PLAIN` encoding, as the physical types that Spark's writer uses.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bellows_plan::PhysicalType;
use bellows_plan::proto::WrittenLeaf;
use bellows_plan::proto::written_leaf::Stored;
use bellows_vector::{MAX_INLINE, values};

use crate::plain::MICROS_PER_DAY;

/// The Julian day of 1970-01-01.
const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;

/// Whether [`append`] can write values of this layout in the form that `leaf` asks for.
pub fn is_storable(physical: PhysicalType, leaf: &WrittenLeaf) -> bool {
    match leaf.stored() {
        Stored::AsItIs => physical != PhysicalType::I128,
        Stored::Int32 | Stored::Int96 | Stored::Thousandths => physical == PhysicalType::I64,
        Stored::BigEndian => {
            matches!(physical, PhysicalType::I64 | PhysicalType::I128)
                && (1..=16).contains(&leaf.length)
        }
    }
}

/// Appends the values of `array`, which must have no nulls. Each boolean takes a whole byte here,
/// and the caller packs them into bits when the page ends.
pub fn append(array: &ArrayRef, physical: PhysicalType, leaf: &WrittenLeaf, out: &mut Vec<u8>) {
    fn append_fixed<T: Copy, const N: usize>(
        values: &[T],
        out: &mut Vec<u8>,
        bytes: impl Fn(T) -> [u8; N],
    ) {
        let start = out.len();
        out.resize(start + N * values.len(), 0);
        for (slot, &value) in out[start..].as_chunks_mut::<N>().0.iter_mut().zip(values) {
            *slot = bytes(value);
        }
    }
    let mut big_endian =
        |value: i128| out.extend_from_slice(&value.to_be_bytes()[16 - leaf.length as usize..]);
    match (physical, leaf.stored()) {
        (PhysicalType::I128, _) => values::<i128>(array).iter().copied().for_each(big_endian),
        (PhysicalType::I64, Stored::BigEndian) => {
            values::<i64>(array).iter().for_each(|&value| big_endian(value.into()))
        }
        (PhysicalType::I64, Stored::Int32) => {
            append_fixed(values(array), out, |v: i64| (v as i32).to_le_bytes())
        }
        (PhysicalType::I64, Stored::Thousandths) => {
            append_fixed(values(array), out, |v: i64| v.div_euclid(1000).to_le_bytes())
        }
        (PhysicalType::I64, Stored::Int96) => append_fixed(values(array), out, int96),
        (PhysicalType::I64, Stored::AsItIs) => append_fixed(values(array), out, i64::to_le_bytes),
        (PhysicalType::I8, _) => {
            append_fixed(values(array), out, |v: i8| i32::from(v).to_le_bytes())
        }
        (PhysicalType::I16, _) => {
            append_fixed(values(array), out, |v: i16| i32::from(v).to_le_bytes())
        }
        (PhysicalType::I32, _) => append_fixed(values(array), out, i32::to_le_bytes),
        (PhysicalType::F32, _) => append_fixed(values(array), out, f32::to_le_bytes),
        (PhysicalType::F64, _) => append_fixed(values(array), out, f64::to_le_bytes),
        (PhysicalType::Bool, _) => out.extend(array.as_boolean().values().iter().map(u8::from)),
        (PhysicalType::Bytes, _) => {
            let strings = array.as_binary_view();
            for (row, &view) in strings.views().iter().enumerate() {
                // A view starts with a 4-byte length, as a `PLAIN` string does, and a short
                // string's bytes follow inline. So this copies the whole view and cuts off the
                // excess.
                let (start, length) = (out.len(), view as u32 as usize);
                out.extend_from_slice(&view.to_le_bytes());
                if length <= MAX_INLINE {
                    out.truncate(start + 4 + length);
                } else {
                    out.truncate(start + 4);
                    out.extend_from_slice(strings.value(row));
                }
            }
        }
    }
}

/// Converts microseconds since 1970 to `INT96`: the nanoseconds within the day, followed by the
/// Julian day. As in Spark's Java arithmetic, the addition wraps and the division rounds towards
/// zero.
fn int96(micros: i64) -> [u8; 12] {
    let julian = micros.wrapping_add(JULIAN_DAY_OF_EPOCH * MICROS_PER_DAY);
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&(julian % MICROS_PER_DAY * 1000).to_le_bytes());
    bytes[8..].copy_from_slice(&((julian / MICROS_PER_DAY) as i32).to_le_bytes());
    bytes
}
