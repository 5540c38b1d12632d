//! Extracts a field from a column of structs, and packs columns into structs.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_memory::meter;
use bellows_plan::DataType;

use super::{Part, collect_slots};
use crate::{Batch, StringArena, concat, unsafe_rows};

/// Extracts the field at `index` as a column. The field of a null struct is null.
pub fn field(structs: &dyn Array, fields: &[DataType], index: usize) -> ArrayRef {
    let part = Part::of(structs);
    let slots = (0..structs.len()).map(|row| Some((part(row)?.fields(fields.len()), index)));
    collect_slots(structs, fields[index].physical(), slots)
}

/// Packs each row of `fields` into one struct.
pub fn pack_structs(fields: &Batch, types: &[DataType], nulls: Option<NullBuffer>) -> ArrayRef {
    let layouts: Vec<_> = types.iter().map(DataType::physical).collect();
    let (mut chunks, mut written) = (Vec::new(), 0);
    while written < fields.rows {
        let chunk = unsafe_rows(fields, &layouts, written);
        written += chunk.rows;
        chunks.push(chunk);
        // Unwinds if the chunks so far have exceeded the thread's allowance.
        meter::check(0);
    }
    let packed =
        if chunks.len() == 1 { chunks.remove(0) } else { concat(&[DataType::Binary], chunks) };
    let packed = packed.columns[0].as_binary_view();
    StringArena::array(packed.views().to_vec(), packed.data_buffers().clone(), nulls)
}
