//! Writes arrays as `UnsafeArrayData`: an eight-byte count, a null bitmap, a slot for each element,
//! and then the variable-length elements. Each of these is padded to whole words.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray};
use arrow_buffer::NullBuffer;
use bellows_plan::{DataType, PhysicalType, significant_bytes};

use super::slots::slot_width;
use crate::{MAX_INLINE, match_native, values};

/// A column of elements, classified by how they are written into an array.
#[derive(Clone, Copy)]
enum Elements<'a> {
    /// Values of up to eight bytes, which are copied straight into the slots.
    Fixed(&'a [u8]),
    Bits(&'a BooleanArray),
    /// 128-bit decimals, which are written as the bytes of a `BigInteger`.
    Wide(&'a [i128]),
    Bytes(&'a BinaryViewArray),
}

/// Writes ranges of one column of elements, each as an array.
pub(super) struct ArrayWriter<'a> {
    elements: Elements<'a>,
    nulls: Option<&'a NullBuffer>,
    slot_width: usize,
    /// For variable-length elements, the padded size of all the elements before each one, followed
    /// by the total. Otherwise empty.
    bytes_before: Vec<usize>,
}

impl<'a> ArrayWriter<'a> {
    pub fn new(array: &'a ArrayRef, element: &DataType) -> Self {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let elements = match element.physical() {
            PhysicalType::I128 => Elements::Wide(values(array)),
            physical => {
                match_native!(physical, T => Elements::Fixed(bytemuck::cast_slice(values::<T>(array))),
                    PhysicalType::Bool => Elements::Bits(array.as_boolean()),
                    PhysicalType::Bytes => Elements::Bytes(array.as_binary_view()),
                )
            }
        };
        let bytes_before = match elements {
            Elements::Fixed(_) | Elements::Bits(_) => Vec::new(),
            Elements::Wide(values) => {
                let length = |value: &i128| significant_bytes(&value.to_be_bytes()).len();
                padded_offsets(values.iter().map(length).collect(), nulls)
            }
            Elements::Bytes(strings) => {
                padded_offsets(strings.lengths().map(|length| length as usize).collect(), nulls)
            }
        };
        Self { elements, nulls, slot_width: slot_width(element), bytes_before }
    }

    /// The size of the array of these elements.
    #[inline]
    pub fn size(&self, range: Range<usize>) -> usize {
        let variable =
            self.bytes_before.get(range.end).map_or(0, |end| end - self.bytes_before[range.start]);
        fixed_size(range.len(), self.slot_width) + variable
    }

    /// Writes the array at the start of `out`, which must be zeroed, and have 16 bytes to spare.
    #[inline(always)]
    pub fn write(&self, range: Range<usize>, out: &mut [u8]) {
        let (count, width) = (range.len(), self.slot_width);
        let (slots, mut end) = (slots_offset(count), fixed_size(count, width));
        put_word(count as u64, 0, out);
        let is_valid =
            |&(_, row): &(usize, usize)| self.nulls.is_none_or(|nulls| nulls.is_valid(row));
        let valid = range.clone().enumerate().filter(is_valid);
        match self.elements {
            Elements::Fixed(bytes) => out[slots..][..count * width]
                .copy_from_slice(&bytes[range.start * width..range.end * width]),
            Elements::Bits(bits) => {
                valid.for_each(|(index, row)| out[slots + index * width] = bits.value(row).into())
            }
            Elements::Wide(values) => valid.for_each(|(index, row)| {
                let bytes = values[row].to_be_bytes();
                end = put_element(significant_bytes(&bytes), slots + 8 * index, end, out);
            }),
            Elements::Bytes(strings) => {
                for (index, row) in valid {
                    let (view, slot) = (strings.views()[row], slots + 8 * index);
                    let length = view as u32 as usize;
                    end = if length <= MAX_INLINE {
                        // The view's unused bytes are zero, so they serve as the padding.
                        out[end..end + 16].copy_from_slice(&(view >> 32).to_le_bytes());
                        put_slot(length, slot, end, out)
                    } else {
                        put_element(strings.value(row), slot, end, out)
                    };
                }
            }
        }
        if let Some(nulls) = self.nulls {
            for (index, _) in range.enumerate().filter(|&(_, row)| nulls.is_null(row)) {
                out[8 + index / 8] |= 1 << (index % 8);
                out[slots + index * width..][..width].fill(0);
            }
        }
    }
}

/// Appends an array of strings that has no nulls.
pub fn write_strings(strings: &[&[u8]], out: &mut Vec<u8>) {
    let (start, slots, mut end) =
        (out.len(), slots_offset(strings.len()), fixed_size(strings.len(), 8));
    let variable: usize = strings.iter().map(|string| string.len().next_multiple_of(8)).sum();
    out.resize(start + end + variable, 0);
    let array = &mut out[start..];
    put_word(strings.len() as u64, 0, array);
    for (index, string) in strings.iter().enumerate() {
        end = put_element(string, slots + 8 * index, end, array);
    }
}

/// Turns lengths into [`ArrayWriter::bytes_before`]. A null takes no bytes.
fn padded_offsets(mut lengths: Vec<usize>, nulls: Option<&NullBuffer>) -> Vec<usize> {
    if let Some(nulls) = nulls {
        (!nulls.inner()).set_indices().for_each(|row| lengths[row] = 0);
    }
    let mut total = 0;
    for length in &mut lengths {
        total += std::mem::replace(length, total).next_multiple_of(8);
    }
    lengths.push(total);
    lengths
}

#[inline]
fn slots_offset(count: usize) -> usize {
    8 + count.div_ceil(64) * 8
}

/// The size of an array without its variable-length elements.
#[inline]
fn fixed_size(count: usize, slot_width: usize) -> usize {
    slots_offset(count) + (count * slot_width).next_multiple_of(8)
}

#[inline]
fn put_word(word: u64, offset: usize, array: &mut [u8]) {
    array[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
}

/// Points the slot at offset `slot` to `length` bytes at `offset`. Returns the next element's offset.
#[inline]
fn put_slot(length: usize, slot: usize, offset: usize, array: &mut [u8]) -> usize {
    put_word((offset as u64) << 32 | length as u64, slot, array);
    offset + length.next_multiple_of(8)
}

/// Like [`put_slot`], but also writes the element.
#[inline]
fn put_element(bytes: &[u8], slot: usize, offset: usize, array: &mut [u8]) -> usize {
    array[offset..][..bytes.len()].copy_from_slice(bytes);
    put_slot(bytes.len(), slot, offset, array)
}
