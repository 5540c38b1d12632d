//! Copies selected rows of an array into a new array.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;

use crate::{Native, pack_bits, primitive, values};

/// Copies the given rows of `array`, in the given order. Panics if a row is out of range.
pub fn gather(array: &ArrayRef, rows: &[u32]) -> ArrayRef {
    gather_masked(array, rows, None)
}

/// Like [`gather`], but `nulls` marks the entries of `rows` that refer to no row. Those entries may
/// hold any index, and produce nulls.
pub fn gather_nullable(array: &ArrayRef, rows: &[i32], nulls: Option<&NullBuffer>) -> ArrayRef {
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        None => gather(array, bytemuck::cast_slice(rows)),
        Some(_) if array.is_empty() => new_null_array(array.data_type(), rows.len()),
        Some(nulls) => {
            // Clamp the arbitrary indices at null entries into range.
            let last = array.len() as u32 - 1;
            let rows: Vec<u32> = rows.iter().map(|&row| last.min(row as u32)).collect();
            gather_masked(array, &rows, Some(nulls))
        }
    }
}

/// Gathers `rows`, and also makes the output null wherever `mask` is null.
fn gather_masked(array: &ArrayRef, rows: &[u32], mask: Option<&NullBuffer>) -> ArrayRef {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let nulls = nulls.map(|nulls| NullBuffer::new(gather_bits(nulls.inner(), rows)));
    let nulls = NullBuffer::union(nulls.as_ref(), mask).filter(|nulls| nulls.null_count() > 0);
    fn gather_fixed_width<T: Native>(
        array: &ArrayRef,
        rows: &[u32],
        nulls: Option<NullBuffer>,
    ) -> ArrayRef {
        primitive(gather_values(values::<T>(array), rows), nulls)
    }
    match array.data_type() {
        DataType::Int8 => gather_fixed_width::<i8>(array, rows, nulls),
        DataType::Int16 => gather_fixed_width::<i16>(array, rows, nulls),
        DataType::Int32 => gather_fixed_width::<i32>(array, rows, nulls),
        DataType::Int64 => gather_fixed_width::<i64>(array, rows, nulls),
        DataType::Float32 => gather_fixed_width::<f32>(array, rows, nulls),
        DataType::Float64 => gather_fixed_width::<f64>(array, rows, nulls),
        DataType::Boolean => {
            Arc::new(BooleanArray::new(gather_bits(array.as_boolean().values(), rows), nulls))
        }
        DataType::BinaryView => {
            let strings = array.as_binary_view();
            let (views, buffers) = (gather_values(strings.views(), rows), strings.data_buffers());
            // SAFETY: each view is copied from a valid array that has these same buffers.
            #[allow(unsafe_code)]
            Arc::new(unsafe {
                BinaryViewArray::new_unchecked(views.into(), buffers.clone(), nulls)
            })
        }
        _ => gather_fixed_width::<i128>(array, rows, nulls),
    }
}

fn gather_values<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    // Check bounds once, in a vectorised pass. A check inside the copy loop would halve its speed.
    let greatest = rows.iter().fold(0, |greatest, &row| row.max(greatest));
    assert!(rows.is_empty() || (greatest as usize) < values.len(), "row {greatest} does not exist");
    // SAFETY: no row exceeds `greatest`, which the assertion shows to be in range.
    #[allow(unsafe_code)]
    rows.iter().map(|&row| unsafe { *values.get_unchecked(row as usize) }).collect()
}

fn gather_bits(bits: &BooleanBuffer, rows: &[u32]) -> BooleanBuffer {
    let (bytes, offset) = (bits.values(), bits.offset());
    let bit = |index: usize| (bytes[index / 8] >> (index % 8)) & 1;
    pack_bits(&rows.iter().map(|&row| bit(offset + row as usize)).collect::<Vec<u8>>())
}
