//! Extracts a field from a column of structs, and packs columns into structs.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_memory::meter;
use bellows_plan::DataType;

use super::{Flat, Part, Unpacked, collect_slots};
use crate::{Batch, StringArena, concat, gather_nullable, unsafe_rows};

/// Extracts the field at `index` as a column. The field of a null struct is null.
pub fn field(structs: &dyn Array, fields: &[DataType], index: usize) -> ArrayRef {
    if let Some(Unpacked { flat: Flat::Structs(flat, nulls), types, .. }) = Unpacked::of(structs)
        && types == fields
    {
        let column = &flat.columns[index];
        return match nulls.as_ref().filter(|nulls| nulls.null_count() > 0) {
            None => column.clone(),
            nulls => gather_nullable(column, &(0..flat.rows as i32).collect::<Vec<_>>(), nulls),
        };
    }
    let part = Part::of(structs);
    let slots = (0..structs.len()).map(|row| Some((part(row)?.fields(fields.len()), index)));
    collect_slots(structs, fields[index].physical(), slots)
}

/// Packs each row of `fields` into one struct.
pub fn pack_structs(fields: &Batch, types: &[DataType], nulls: Option<NullBuffer>) -> ArrayRef {
    Flat::Structs(fields.clone(), nulls).into_array(types)
}

pub(super) fn write_structs(
    fields: &Batch,
    types: &[DataType],
    nulls: Option<NullBuffer>,
) -> ArrayRef {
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
