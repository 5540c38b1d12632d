//! Unpacks arrays and maps into flat columns of their elements, and packs such columns again.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_memory::meter;
use bellows_plan::{DataType, PhysicalType, significant_bytes};

use super::slots::slot_width;
use super::{Part, Slots, collect_slots};
use crate::{MAX_INLINE, build, gather_nullable, match_native, values};

/// An unpacked column of arrays, with the elements of all rows in one flat column. A null array has
/// no elements.
#[derive(Clone)]
pub struct Lists {
    /// Offsets into `elements`. Row `r` has the elements from `starts[r]` up to `starts[r + 1]`.
    pub starts: Vec<u32>,
    pub nulls: Option<NullBuffer>,
    pub elements: ArrayRef,
}

impl Lists {
    /// Unpacks a column of arrays.
    pub fn of_arrays(arrays: &dyn Array, element: &DataType) -> Self {
        Self::unpack(arrays, element, |part| part)
    }

    /// Unpacks the keys of a column of maps if `side` is 0, or the values if `side` is 1.
    pub fn of_maps(maps: &dyn Array, side: usize, element: &DataType) -> Self {
        Self::unpack(maps, element, |part| part.keys_and_values()[side])
    }

    /// Unpacks the array that `array_of` finds in each value of `source`.
    fn unpack(source: &dyn Array, element: &DataType, array_of: impl Fn(Part) -> Part) -> Self {
        let part = Part::of(source);
        let all_elements = |row| {
            part(row)
                .map(|part| array_of(part).elements(element))
                .map(|slots| (slots, 0..slots.len))
        };
        Self::of_ranges(
            source,
            element,
            (0..source.len()).map(all_elements),
            source.nulls().cloned(),
        )
    }

    /// Builds each row from a range of the elements of one array in `source`. A row whose range is
    /// `None` has no elements.
    pub fn of_ranges<'a>(
        source: &'a dyn Array,
        element: &DataType,
        ranges: impl Iterator<Item = Option<(Slots<'a>, Range<usize>)>> + Clone,
        nulls: Option<NullBuffer>,
    ) -> Self {
        let (mut starts, mut total) = (Vec::with_capacity(ranges.size_hint().0 + 1), 0usize);
        starts.push(0);
        for range in ranges.clone() {
            total += range.map_or(0, |(_, range)| range.len());
            starts.push(total as u32);
        }
        // Each element takes its value's width, and a validity byte in `collect_slots`.
        meter::check(total * (element.physical().width() + 1));
        assert!(u32::try_from(total).is_ok(), "a batch has 2^32 elements or more");
        let slots = ranges
            .flatten()
            .flat_map(|(slots, range)| range.map(move |index| Some((slots, index))));
        Self { starts, nulls, elements: collect_slots(source, element.physical(), slots) }
    }

    /// Builds lists by gathering from `elements`. For each row that is not null, `pick` appends the
    /// indices of the row's elements, with -1 for a null element.
    pub fn from_indices(
        elements: &ArrayRef,
        rows: usize,
        nulls: Option<NullBuffer>,
        mut pick: impl FnMut(usize, &mut Vec<i32>),
    ) -> Self {
        let (mut starts, mut picks) = (vec![0], Vec::with_capacity(elements.len()));
        for row in 0..rows {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                let capacity = picks.capacity();
                pick(row, &mut picks);
                // If `picks` has just grown, check that the thread is still within its allowance.
                if picks.capacity() != capacity {
                    meter::check(0);
                }
            }
            starts.push(picks.len() as u32);
        }
        let element_nulls =
            picks.contains(&-1).then(|| picks.iter().map(|&pick| pick >= 0).collect());
        Self { starts, nulls, elements: gather_nullable(elements, &picks, element_nulls.as_ref()) }
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// The positions of a row's elements in `elements`.
    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// For each element, the row that it belongs to.
    pub fn parents(&self) -> Vec<u32> {
        let mut parents = Vec::with_capacity(self.elements.len());
        (0..self.rows()).for_each(|row| parents.resize(self.starts[row + 1] as usize, row as u32));
        parents
    }

    /// Returns lists with the same offsets and nulls, but different elements.
    pub fn with(&self, elements: ArrayRef) -> Self {
        Self { starts: self.starts.clone(), nulls: self.nulls.clone(), elements }
    }

    /// Packs each row as an `UnsafeArrayData`.
    pub fn pack(&self, element: &DataType) -> ArrayRef {
        let write = array_writer(&self.elements, element);
        build(self.rows(), self.nulls.clone(), |row, out| write(self.range(row), out))
    }
}

/// Packs each row as an `UnsafeMapData`. `values` has one entry per element of `keys`, and `types`
/// holds the key type and the value type.
pub fn pack_maps(keys: &Lists, values: &ArrayRef, types: &[DataType]) -> ArrayRef {
    let (write_keys, write_values) =
        (array_writer(&keys.elements, &types[0]), array_writer(values, &types[1]));
    build(keys.rows(), keys.nulls.clone(), |row, out| {
        let start = out.len();
        // A map starts with the size of its key array, which is filled in once the keys are
        // written.
        out.extend_from_slice(&[0; 8]);
        write_keys(keys.range(row), out);
        let size = (out.len() - start - 8) as u64;
        out[start..start + 8].copy_from_slice(&size.to_le_bytes());
        write_values(keys.range(row), out);
    })
}

/// A column of elements, classified by how they are written into an array.
enum ElementSource<'a> {
    /// Values of up to eight bytes, which are copied straight into the slots.
    Fixed(&'a [u8]),
    Bits(&'a arrow_array::BooleanArray),
    /// 128-bit decimals, which are written as the bytes of a `BigInteger`.
    Wide(&'a [i128]),
    Bytes(&'a arrow_array::BinaryViewArray),
}

/// Returns a function that appends a range of `elements` to a buffer, as one `UnsafeArrayData`.
fn array_writer<'a>(
    elements: &'a ArrayRef,
    element: &DataType,
) -> impl Fn(Range<usize>, &mut Vec<u8>) + use<'a> {
    let source = match element.physical() {
        PhysicalType::I128 => ElementSource::Wide(values(elements)),
        physical => {
            match_native!(physical, T => ElementSource::Fixed(bytemuck::cast_slice(values::<T>(elements))),
                PhysicalType::Bool => ElementSource::Bits(elements.as_boolean()),
                PhysicalType::Bytes => ElementSource::Bytes(elements.as_binary_view()),
            )
        }
    };
    let (slot_width, nulls) = (slot_width(element), elements.nulls());
    move |range, out| {
        let count = range.len();
        let (start, slots) = begin_array(count, slot_width, out);
        if let ElementSource::Fixed(bytes) = source {
            out[slots..][..count * slot_width]
                .copy_from_slice(&bytes[range.start * slot_width..range.end * slot_width]);
            if nulls.is_none() {
                return;
            }
        }
        for (index, row) in range.enumerate() {
            let slot = slots + index * slot_width;
            let big_endian;
            let bytes = match source {
                _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => {
                    // The null bitmap follows the array's eight-byte count.
                    out[start + 8 + index / 8] |= 1 << (index % 8);
                    out[slot..slot + slot_width].fill(0);
                    continue;
                }
                ElementSource::Fixed(_) => continue,
                ElementSource::Bits(bits) => {
                    out[slot] = bits.value(row).into();
                    continue;
                }
                ElementSource::Wide(values) => {
                    big_endian = values[row].to_be_bytes();
                    significant_bytes(&big_endian)
                }
                ElementSource::Bytes(strings)
                    if strings.views()[row] as u32 as usize <= MAX_INLINE =>
                {
                    append_inline(start, slot, strings.views()[row], out);
                    continue;
                }
                ElementSource::Bytes(strings) => strings.value(row),
            };
            append_element(start, slot, bytes, out);
        }
    }
}

/// Appends an `UnsafeArrayData` of strings that has no nulls.
pub fn write_strings(strings: &[&[u8]], out: &mut Vec<u8>) {
    let (start, slots) = begin_array(strings.len(), 8, out);
    strings
        .iter()
        .enumerate()
        .for_each(|(index, bytes)| append_element(start, slots + 8 * index, bytes, out));
}

/// Appends an array's element count, with a zeroed null bitmap and zeroed slots. Returns the
/// offsets in `out` of the array and of its first slot.
#[inline]
fn begin_array(count: usize, slot_width: usize, out: &mut Vec<u8>) -> (usize, usize) {
    let (start, slots) = (out.len(), out.len() + 8 + count.div_ceil(64) * 8);
    pad_to(slots + (count * slot_width).next_multiple_of(8), out);
    out[start..start + 8].copy_from_slice(&(count as u64).to_le_bytes());
    (start, slots)
}

/// Appends a variable-length element to the array at offset `start`, padded to whole words. Writes
/// the element's offset and length into the slot at offset `slot`.
#[inline]
fn append_element(start: usize, slot: usize, bytes: &[u8], out: &mut Vec<u8>) {
    write_offset_and_length(start, slot, bytes.len(), out);
    out.extend_from_slice(bytes);
    pad_to(start + (out.len() - start).next_multiple_of(8), out);
}

/// Like [`append_element`], for a string that is inline in its view. The view's unused bytes are
/// zero, so they serve as the padding.
#[inline]
fn append_inline(start: usize, slot: usize, view: u128, out: &mut Vec<u8>) {
    let length = view as u32 as usize;
    let end = out.len() + length.next_multiple_of(8);
    write_offset_and_length(start, slot, length, out);
    out.extend_from_slice(&(view >> 32).to_le_bytes());
    out.truncate(end);
}

/// Points a slot at the `length` bytes that are about to be appended to `out`.
#[inline]
fn write_offset_and_length(start: usize, slot: usize, length: usize, out: &mut [u8]) {
    let offset_and_length = ((out.len() - start) as u64) << 32 | length as u64;
    out[slot..slot + 8].copy_from_slice(&offset_and_length.to_le_bytes());
}

/// Appends zeros until `out` has length `end`. The fixed-size copy compiles to inline code instead
/// of a function call, and is usually long enough.
#[inline]
fn pad_to(end: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&[0; 64]);
    if end <= out.len() { out.truncate(end) } else { out.resize(end, 0) }
}
