//! Reads the fields of one struct, or the elements of one array, in place.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::NullBuffer;
use bellows_plan::{DataType, PhysicalType, from_big_endian};

use crate::{Native, StringArena, match_native, pack_bits, primitive};

/// The bytes of a nested value, or of a piece of one. The buffer index and offset say where the
/// bytes are in their column, so that a view can point at them without a copy.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub bytes: &'a [u8],
    buffer: u32,
    offset: u32,
}

impl<'a> Part<'a> {
    /// Returns a function that reads a row of `array`, and returns `None` for a null.
    ///
    /// For a value that is inline in its view, `buffer` and `offset` are meaningless. That is
    /// harmless, because a value so short has no fields or elements to point at.
    #[inline]
    pub fn of(array: &'a dyn Array) -> impl Fn(usize) -> Option<Self> + Copy {
        let array = array.as_binary_view();
        move |row| {
            let view = array.views()[row];
            let (buffer, offset) = ((view >> 64) as u32, (view >> 96) as u32);
            array.is_valid(row).then(|| Self { bytes: array.value(row), buffer, offset })
        }
    }

    #[inline]
    fn slice(self, start: usize, length: usize) -> Self {
        let offset = self.offset.wrapping_add(start as u32);
        Self { bytes: &self.bytes[start..start + length], offset, ..self }
    }

    #[inline]
    fn first_word(self) -> usize {
        bytemuck::pod_read_unaligned::<u64>(&self.bytes[..8]) as usize
    }

    /// Returns a view of these bytes, for an array that shares the source column's buffers.
    pub fn view(self) -> u128 {
        make_view(self.bytes, self.buffer, self.offset)
    }

    /// Reads the bytes as an `UnsafeRow` of `count` fields: a null bitmap, then one word per field.
    #[inline]
    pub fn fields(self, count: usize) -> Slots<'a> {
        Slots {
            part: self,
            len: count,
            nulls_offset: 0,
            slots_offset: count.div_ceil(64) * 8,
            slot_width: 8,
        }
    }

    /// Reads the bytes as an `UnsafeArrayData`: a count, a null bitmap, then the elements.
    #[inline]
    pub fn elements(self, element: &DataType) -> Slots<'a> {
        let len = self.first_word();
        assert!(len <= self.bytes.len(), "an array is shorter than its count");
        Slots {
            part: self,
            len,
            nulls_offset: 8,
            slots_offset: 8 + len.div_ceil(64) * 8,
            slot_width: slot_width(element),
        }
    }

    /// Reads the bytes as an `UnsafeMapData`: the size of the key array, the key array, then the
    /// value array.
    #[inline]
    pub fn keys_and_values(self) -> [Self; 2] {
        let key_bytes = self.first_word();
        [self.slice(8, key_bytes), self.slice(8 + key_bytes, self.bytes.len() - 8 - key_bytes)]
    }
}

/// The bytes per element in the fixed-width region of an `UnsafeArrayData`. A variable-length
/// element has an eight-byte slot that holds its offset and length.
#[inline]
pub(super) fn slot_width(element: &DataType) -> usize {
    // `void` is stored as a boolean here, but Spark gives each such element eight bytes.
    if *element == DataType::Void { 8 } else { element.physical().width().min(8) }
}

/// The fields of one struct, or the elements of one array. Each has a fixed-width slot.
#[derive(Clone, Copy)]
pub struct Slots<'a> {
    part: Part<'a>,
    pub len: usize,
    /// The byte offset of the null bitmap in `part`.
    nulls_offset: usize,
    /// The byte offset of the first slot in `part`.
    slots_offset: usize,
    slot_width: usize,
}

impl<'a> Slots<'a> {
    #[inline]
    pub fn is_null(&self, index: usize) -> bool {
        self.part.bytes[self.nulls_offset + index / 8] >> (index % 8) & 1 == 1
    }

    /// Whether any slot is null. Relies on the bitmap's unused bits being zero.
    pub fn has_null(&self) -> bool {
        self.part.bytes[self.nulls_offset..self.slots_offset].iter().any(|&bits| bits != 0)
    }

    /// Reads a fixed-width value. A 128-bit decimal is parsed from the bytes that its slot points
    /// at.
    #[inline]
    pub fn get<T: Native>(&self, index: usize) -> T {
        if size_of::<T>() > 8 {
            return bytemuck::pod_read_unaligned(
                &from_big_endian(self.part(index).bytes).to_ne_bytes(),
            );
        }
        let start = self.slots_offset + index * self.slot_width;
        bytemuck::pod_read_unaligned(&self.part.bytes[start..start + size_of::<T>()])
    }

    /// Returns the variable-length value that a slot points at.
    #[inline]
    pub fn part(&self, index: usize) -> Part<'a> {
        let start = self.slots_offset + index * self.slot_width;
        let offset_and_length: u64 =
            bytemuck::pod_read_unaligned(&self.part.bytes[start..start + 8]);
        self.part.slice((offset_and_length >> 32) as usize, offset_and_length as u32 as usize)
    }

    /// Returns the view of the string that a slot points at. Values are padded to whole words, so a
    /// string of under eight bytes can be read with one load.
    #[inline]
    fn view(&self, index: usize) -> u128 {
        let Part { bytes, buffer, offset } = self.part(index);
        match self.part.bytes[offset.wrapping_sub(self.part.offset) as usize..].first_chunk() {
            Some(&word) if bytes.len() < 8 => {
                let content = u64::from_le_bytes(word) & ((1 << (8 * bytes.len())) - 1);
                u128::from(content) << 32 | bytes.len() as u128
            }
            _ => make_view(bytes, buffer, offset),
        }
    }
}

/// Builds a column from one `(slots, index)` pair per row, where `None` gives a null. The slots
/// must belong to values of `source`, because the new column shares the buffers of `source`.
pub fn collect_slots<'a>(
    source: &'a dyn Array,
    physical: PhysicalType,
    slots: impl Iterator<Item = Option<(Slots<'a>, usize)>>,
) -> ArrayRef {
    fn collect<'a, T: Default>(
        slots: impl Iterator<Item = Option<(Slots<'a>, usize)>>,
        read: impl Fn(Slots<'a>, usize) -> T,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let (mut values, mut valid) = (Vec::with_capacity(slots.size_hint().0), Vec::new());
        slots.for_each(|slot| {
            let slot = slot.filter(|(slots, index)| !slots.is_null(*index));
            valid.push(u8::from(slot.is_some()));
            values.push(slot.map_or_else(T::default, |(slots, index)| read(slots, index)));
        });
        (values, valid.contains(&0).then(|| NullBuffer::new(pack_bits(&valid))))
    }
    match_native!(physical, T => {
            let (values, nulls) = collect(slots, |slots, index| slots.get::<T>(index));
            primitive(values, nulls)
        },
        PhysicalType::Bool => {
            let (bytes, nulls) = collect(slots, |slots, index| u8::from(slots.get::<i8>(index) != 0));
            Arc::new(BooleanArray::new(pack_bits(&bytes), nulls))
        }
        PhysicalType::Bytes => {
            let (views, nulls) = collect(slots, |slots, index| slots.view(index));
            StringArena::array(views, source.as_binary_view().data_buffers().clone(), nulls)
        }
    )
}
