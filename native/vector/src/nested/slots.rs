//! Reads the fields of one struct, or the elements of one array, in place.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::NullBuffer;
use bellows_plan::{DataType, Physical, from_big_endian};

use crate::{Native, Strings, match_native, pack_bits, primitive};

/// Some bytes of a column, and where in its buffers they lie.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub bytes: &'a [u8],
    buffer: u32,
    offset: u32,
}

impl<'a> Part<'a> {
    /// A row's value. One that is short enough to lie in its view has no slot, and so needs no place.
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

    /// Its view, in an array with the same buffers.
    pub fn view(self) -> u128 {
        make_view(self.bytes, self.buffer, self.offset)
    }

    /// A bitmap of nulls, and a word for each field.
    #[inline]
    pub fn fields(self, count: usize) -> Slots<'a> {
        Slots { part: self, len: count, nulls: 0, values: count.div_ceil(64) * 8, stride: 8 }
    }

    /// A count, a bitmap of nulls, and the elements.
    #[inline]
    pub fn elements(self, element: &DataType) -> Slots<'a> {
        let len = self.first_word();
        assert!(len <= self.bytes.len(), "an array is shorter than its count");
        Slots {
            part: self,
            len,
            nulls: 8,
            values: 8 + len.div_ceil(64) * 8,
            stride: stride(element),
        }
    }

    /// A map's two arrays, which follow the size of the first.
    #[inline]
    pub fn keys_and_values(self) -> [Self; 2] {
        let keys = self.first_word();
        [self.slice(8, keys), self.slice(8 + keys, self.bytes.len() - 8 - keys)]
    }
}

/// The bytes of an array's slot. That of a longer value holds its offset and size.
#[inline]
pub(super) fn stride(element: &DataType) -> usize {
    if *element == DataType::Void { 8 } else { element.physical().width().min(8) }
}

#[derive(Clone, Copy)]
pub struct Slots<'a> {
    part: Part<'a>,
    pub len: usize,
    nulls: usize,
    values: usize,
    stride: usize,
}

impl<'a> Slots<'a> {
    #[inline]
    pub fn is_null(&self, index: usize) -> bool {
        self.part.bytes[self.nulls + index / 8] >> (index % 8) & 1 == 1
    }

    /// Whether any slot is null. The bitmap's unused bits are zero.
    pub fn has_null(&self) -> bool {
        self.part.bytes[self.nulls..self.values].iter().any(|&bits| bits != 0)
    }

    #[inline]
    pub fn get<T: Native>(&self, index: usize) -> T {
        if size_of::<T>() > 8 {
            return bytemuck::pod_read_unaligned(
                &from_big_endian(self.part(index).bytes).to_ne_bytes(),
            );
        }
        let start = self.values + index * self.stride;
        bytemuck::pod_read_unaligned(&self.part.bytes[start..start + size_of::<T>()])
    }

    #[inline]
    pub fn part(&self, index: usize) -> Part<'a> {
        let start = self.values + index * self.stride;
        let place: u64 = bytemuck::pod_read_unaligned(&self.part.bytes[start..start + 8]);
        self.part.slice((place >> 32) as usize, place as u32 as usize)
    }

    /// A string's view. Values are padded to whole words, so a short one is read as one.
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

/// A column of the given slots, or of null where there is none. They must be of `source`'s values,
/// whose bytes the column shares.
pub fn collect_slots<'a>(
    source: &'a dyn Array,
    physical: Physical,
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
        Physical::Bool => {
            let (bytes, nulls) = collect(slots, |slots, index| u8::from(slots.get::<i8>(index) != 0));
            Arc::new(BooleanArray::new(pack_bits(&bytes), nulls))
        }
        Physical::Bytes => {
            let (views, nulls) = collect(slots, |slots, index| slots.view(index));
            Strings::array(views, source.as_binary_view().data_buffers().clone(), nulls)
        }
    )
}
