//! Concatenates and compacts batches, for operators that buffer their input.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBufferBuilder;
use bellows_plan::{DataType, PhysicalType};

use crate::nested::Unpacked;
use crate::{Batch, MAX_INLINE, StringArena};

/// Concatenates batches into one. Strings are copied, so the result does not keep alive the Parquet
/// pages or dictionaries that they pointed into.
pub fn concat(types: &[DataType], batches: Vec<Batch>) -> Batch {
    concat_columns(types, batches, true)
}

/// Like [`concat`], but the result shares the batches' string buffers.
pub fn concat_sharing_strings(types: &[DataType], batches: Vec<Batch>) -> Batch {
    concat_columns(types, batches, false)
}

fn concat_columns(types: &[DataType], batches: Vec<Batch>, copies_strings: bool) -> Batch {
    let rows = batches.iter().map(|batch| batch.rows).sum();
    if rows == 0 {
        return Batch::empty(types);
    }
    // Consume the batches column by column, so that one column's input arrays are freed before the
    // next column is copied.
    let mut remaining_columns: Vec<_> =
        batches.into_iter().map(|batch| batch.columns.into_iter()).collect();
    let columns = types.iter().map(|data_type| {
        let arrays: Vec<ArrayRef> =
            remaining_columns.iter_mut().filter_map(Iterator::next).collect();
        if copies_strings && data_type.physical() == PhysicalType::Bytes {
            return concat_strings(&arrays, rows);
        }
        let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
        arrow_select::concat::concat(&arrays).expect("the types are equal")
    });
    Batch { columns: columns.collect(), rows }
}

fn concat_strings(arrays: &[ArrayRef], rows: usize) -> ArrayRef {
    let (mut views, mut nulls) = (Vec::with_capacity(rows), NullBufferBuilder::new(rows));
    let mut strings = StringArena::default();
    for array in arrays {
        let array = array.as_binary_view();
        match array.nulls() {
            Some(array_nulls) => nulls.append_buffer(array_nulls),
            None => nulls.append_n_non_nulls(array.len()),
        }
        // A view's low 32 bits are the string's length.
        views.extend(array.views().iter().enumerate().map(|(row, &view)| match view as u32 {
            length if length as usize <= MAX_INLINE => view,
            _ if array.is_null(row) => 0,
            _ => strings.add(array.value(row)),
        }));
    }
    StringArena::array(views, strings.into_buffers(), nulls.finish())
}

/// Copies the strings of any column that uses less than half of its data buffers, so that the batch
/// does not keep much larger buffers alive. Nested columns are packed, and lose their flat form.
pub fn compacted(mut batch: Batch) -> Batch {
    for column in &mut batch.columns {
        if let Some(unpacked) = Unpacked::of(column) {
            *column = unpacked.packed().clone();
        }
        if let Some(strings) = column.as_binary_view_opt()
            && let buffer_bytes @ 1.. =
                strings.data_buffers().iter().map(|buffer| buffer.len()).sum::<usize>()
            && buffer_bytes > 2 * strings.total_buffer_bytes_used()
        {
            *column = concat_strings(std::slice::from_ref(column), batch.rows);
        }
    }
    batch
}
