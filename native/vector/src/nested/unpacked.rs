//! A column of nested values that stays as flat columns until someone asks for its bytes.
//!
//! A scan or a function often makes arrays or structs only for the next function to unpack them.
//! An [`Unpacked`] passes for a `BinaryViewArray`, and packs itself when it is first downcast to
//! one. So only the code that gains from the flat columns has to know about it.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_data::ArrayData;
use bellows_memory::meter;
use bellows_plan::{DataType, PhysicalType};

use super::Lists;
use super::lists::{write_arrays, write_maps};
use super::structs::write_structs;
use crate::{BATCH_BYTES, Batch, array_bytes};

/// Larger columns are packed at once, where the evaluator can still retry with fewer rows.
const MAX_BYTES: usize = BATCH_BYTES / 2;

/// The flat form of one level of nesting.
#[derive(Debug)]
pub enum Flat {
    Arrays(Lists),
    /// The keys, and one value for each key.
    Maps(Lists, ArrayRef),
    Structs(Batch, Option<NullBuffer>),
}

impl Flat {
    fn rows(&self) -> usize {
        match self {
            Self::Arrays(lists) | Self::Maps(lists, _) => lists.rows(),
            Self::Structs(fields, _) => fields.rows,
        }
    }

    fn nulls(&self) -> Option<&NullBuffer> {
        match self {
            Self::Arrays(lists) | Self::Maps(lists, _) => lists.nulls.as_ref(),
            Self::Structs(_, nulls) => nulls.as_ref(),
        }
    }

    fn pack(&self, types: &[DataType]) -> ArrayRef {
        match self {
            Self::Arrays(lists) => write_arrays(lists, &types[0]),
            Self::Maps(keys, values) => write_maps(keys, values, types),
            Self::Structs(fields, nulls) => write_structs(fields, types, nulls.clone()),
        }
    }

    /// An upper bound on the [`array_bytes`] of the packed column.
    fn packed_bytes(&self, types: &[DataType]) -> usize {
        // Besides its own bytes, a value has at most a slot, a null bit and its padding.
        let column_bytes = |(column, data_type): (&ArrayRef, &DataType)| {
            let is_in_slot =
                !matches!(data_type.physical(), PhysicalType::Bytes | PhysicalType::I128);
            array_bytes(column) + column.len() * if is_in_slot { 8 } else { 16 }
        };
        let (columns, header_bytes) = match self {
            Self::Arrays(lists) => (vec![&lists.elements], 24),
            Self::Maps(keys, values) => (vec![&keys.elements, values], 56),
            Self::Structs(fields, _) => (fields.columns.iter().collect(), 8),
        };
        self.rows() * (16 + header_bytes)
            + columns.into_iter().zip(types).map(column_bytes).sum::<usize>()
    }

    /// Returns the nested column. `types` are those of the flat columns.
    pub(super) fn into_array(self, types: &[DataType]) -> ArrayRef {
        let is_tidy = match &self {
            Self::Arrays(lists) | Self::Maps(lists, _) => lists.has_only_used_elements(),
            Self::Structs(..) => true,
        };
        let bytes = self.packed_bytes(types);
        if !is_tidy || bytes > MAX_BYTES {
            return self.pack(types);
        }
        let unpacked = Unpacked { flat: self, types: types.into(), bytes, packed: OnceLock::new() };
        Arc::new(UnpackedArray(Arc::new(unpacked)))
    }
}

#[derive(Debug)]
pub struct Unpacked {
    pub flat: Flat,
    /// The types of the flat columns.
    pub types: Vec<DataType>,
    /// See [`Flat::packed_bytes`].
    pub(crate) bytes: usize,
    packed: OnceLock<ArrayRef>,
}

thread_local! {
    /// Makes `as_any` return the [`Unpacked`] itself. Arrow has no other way to ask for an array's type.
    static IS_PEEKING: Cell<bool> = const { Cell::new(false) };
}

impl Unpacked {
    /// Returns the flat form of `array`, if it has one.
    pub fn of(array: &dyn Array) -> Option<&Self> {
        if *array.data_type() != arrow_schema::DataType::BinaryView {
            return None;
        }
        IS_PEEKING.set(true);
        let any = array.as_any();
        IS_PEEKING.set(false);
        any.downcast_ref()
    }

    pub(crate) fn packed(&self) -> &ArrayRef {
        // The size is bounded, and the caller may be one that cannot be interrupted.
        self.packed.get_or_init(|| meter::uninterrupted(|| self.flat.pack(&self.types)))
    }
}

#[derive(Debug, Clone)]
struct UnpackedArray(Arc<Unpacked>);

// SAFETY: every method agrees with the packed array, which is a valid `BinaryViewArray`.
#[allow(unsafe_code)]
unsafe impl Array for UnpackedArray {
    fn as_any(&self) -> &dyn Any {
        if IS_PEEKING.get() { &*self.0 } else { self.0.packed().as_any() }
    }

    fn to_data(&self) -> ArrayData {
        self.0.packed().to_data()
    }

    fn into_data(self) -> ArrayData {
        self.to_data()
    }

    fn data_type(&self) -> &arrow_schema::DataType {
        &arrow_schema::DataType::BinaryView
    }

    fn slice(&self, offset: usize, length: usize) -> ArrayRef {
        match &self.0.flat {
            _ if (offset, length) == (0, self.len()) => Arc::new(self.clone()),
            Flat::Structs(fields, nulls) if self.0.packed.get().is_none() => {
                let nulls = nulls.as_ref().map(|nulls| nulls.slice(offset, length));
                Flat::Structs(fields.slice(offset, length), nulls).into_array(&self.0.types)
            }
            _ => self.0.packed().slice(offset, length),
        }
    }

    fn len(&self) -> usize {
        self.0.flat.rows()
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn offset(&self) -> usize {
        0
    }

    fn nulls(&self) -> Option<&NullBuffer> {
        self.0.flat.nulls()
    }

    fn get_buffer_memory_size(&self) -> usize {
        self.0.bytes
    }

    fn get_array_memory_size(&self) -> usize {
        self.0.bytes
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::BinaryViewArray;
    use arrow_array::cast::AsArray;

    use super::*;
    use crate::nested::{field, pack_maps, pack_structs};
    use crate::primitive;

    fn lists(starts: &[u32], valid: [bool; 3]) -> Lists {
        let strings = [Some("a"), None, Some("twelve bytes"), Some("more than twelve bytes")];
        let elements = Arc::new(BinaryViewArray::from_iter(strings));
        Lists { starts: starts.into(), nulls: Some(valid.to_vec().into()), elements }
    }

    #[test]
    fn the_flat_form_is_what_unpacking_the_bytes_gives() {
        // In the second case, a null array has elements that packing drops.
        for (starts, stays_flat) in [([0, 3, 3, 4], true), ([0, 1, 3, 4], false)] {
            let arrays = lists(&starts, [true, false, true]).pack(&DataType::String);
            assert_eq!(Unpacked::of(&arrays).is_some(), stays_flat);
            let flat = Lists::of_arrays(&arrays, &DataType::String);
            let read = Lists::of_arrays(arrays.as_binary_view(), &DataType::String);
            assert_eq!(
                (flat.starts, flat.nulls, &flat.elements),
                (read.starts, read.nulls, &read.elements)
            );
        }
    }

    #[test]
    fn a_null_struct_has_null_fields() {
        let fields = Batch { columns: vec![primitive(vec![1, 2, 3], None)], rows: 3 };
        let structs = pack_structs(&fields, &[DataType::Int], Some(vec![true, false, true].into()));
        let expected = primitive(vec![0, 3], Some(vec![false, true].into()));
        assert_eq!(&field(&structs.slice(1, 2), &[DataType::Int], 0), &expected);
    }

    #[test]
    fn the_size_is_at_least_that_of_the_packed_column() {
        let keys = lists(&[0, 3, 3, 4], [true; 3]);
        let wide = primitive(vec![i128::MAX; 4], None);
        let types = [DataType::String, DataType::Decimal { precision: 38, scale: 0 }];
        let fields = Batch { columns: vec![keys.elements.clone(), wide.clone()], rows: 4 };
        let columns = [
            keys.pack(&types[0]),
            pack_maps(&keys, &wide, &types),
            pack_structs(&fields, &types, None),
        ];
        for column in columns {
            assert!(array_bytes(&column) >= array_bytes(Unpacked::of(&column).unwrap().packed()));
        }
    }
}
