//! Reads the fields of one struct, or the elements of one array, in place.

use std::ops::Range;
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
        #[inline(always)]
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
    #[inline(always)]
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
    /// One slot, which is null.
    const NULL: Self = Self {
        part: Part { bytes: &[1], buffer: 0, offset: 0 },
        len: 1,
        nulls_offset: 0,
        slots_offset: 1,
        slot_width: 0,
    };

    #[inline]
    pub fn is_null(&self, index: usize) -> bool {
        self.part.bytes[self.nulls_offset + index / 8] >> (index % 8) & 1 == 1
    }

    /// Whether any slot is null. Relies on the bitmap's unused bits being zero.
    #[inline]
    pub fn has_null(&self) -> bool {
        let words = self.part.bytes[self.nulls_offset..self.slots_offset].as_chunks().0;
        words.iter().any(|&word| u64::from_le_bytes(word) != 0)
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

    /// Iterates over the elements of an array of `T`, which must be at most eight bytes wide.
    #[inline]
    pub fn elements<T: Native>(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let slots = &self.part.bytes[self.slots_offset..][..self.len * size_of::<T>()];
        slots.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    /// Returns the variable-length value that a slot points at.
    #[inline(always)]
    pub fn part(&self, index: usize) -> Part<'a> {
        let start = self.slots_offset + index * self.slot_width;
        let offset_and_length: u64 =
            bytemuck::pod_read_unaligned(&self.part.bytes[start..start + 8]);
        self.part.slice((offset_and_length >> 32) as usize, offset_and_length as u32 as usize)
    }

    /// Returns the view of the string that a slot points at. Values are padded to whole words, so a
    /// string of under eight bytes can be read with one load.
    #[inline(always)]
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
    slots: impl ExactSizeIterator<Item = Option<(Slots<'a>, usize)>>,
) -> ArrayRef {
    let count = slots.len();
    let ranges = slots
        .map(|slot| slot.map_or((Slots::NULL, 0..1), |(slots, index)| (slots, index..index + 1)));
    collect_ranges(source, physical, ranges.map(Some), count)
}

/// Like [`collect_slots`], for ranges of slots, which have `count` slots in all. `None` is an empty
/// range.
pub(super) fn collect_ranges<'a>(
    source: &'a dyn Array,
    physical: PhysicalType,
    ranges: impl Iterator<Item = Option<(Slots<'a>, Range<usize>)>>,
    count: usize,
) -> ArrayRef {
    fn collect<'a, T: Default + Clone>(
        ranges: impl Iterator<Item = Option<(Slots<'a>, Range<usize>)>>,
        count: usize,
        read: impl Fn(&Slots<'a>, usize) -> T,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let (mut values, mut valid, mut row) = (vec![T::default(); count], Vec::new(), 0);
        ranges.for_each(
            #[inline(always)]
            |range| {
                let Some((slots, range)) = range else { return };
                for index in range {
                    if slots.is_null(index) {
                        valid.resize(count, 1);
                        valid[row] = 0;
                    } else {
                        values[row] = read(&slots, index);
                    }
                    row += 1;
                }
            },
        );
        (values, (!valid.is_empty()).then(|| NullBuffer::new(pack_bits(&valid))))
    }
    match_native!(physical, T => {
            let (values, nulls) = collect(ranges, count, |slots, index| slots.get::<T>(index));
            primitive(values, nulls)
        },
        PhysicalType::Bool => {
            let (bytes, nulls) = collect(ranges, count, |slots, index| u8::from(slots.get::<i8>(index) != 0));
            Arc::new(BooleanArray::new(pack_bits(&bytes), nulls))
        }
        PhysicalType::Bytes => {
            let (views, nulls) = collect(ranges, count, |slots, index| slots.view(index));
            StringArena::array(views, source.as_binary_view().data_buffers().clone(), nulls)
        }
    )
}
