//! Takes arrays and maps apart into columns of their elements, and packs such columns.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_memory::meter;
use bellows_plan::{DataType, Physical, significant_bytes};

use super::slots::stride;
use super::{Part, Slots, collect_slots};
use crate::{MAX_INLINE, build, gather_nullable, match_native, values};

/// A column of arrays, with all their elements end to end. A null array has none.
#[derive(Clone)]
pub struct Lists {
    /// Each row's first element, and then the end of the last row's.
    pub starts: Vec<u32>,
    pub nulls: Option<NullBuffer>,
    pub elements: ArrayRef,
}

impl Lists {
    pub fn of_arrays(arrays: &dyn Array, element: &DataType) -> Self {
        Self::read(arrays, element, |part| part)
    }

    /// The keys if `side` is zero, and the values if it is one.
    pub fn of_maps(maps: &dyn Array, side: usize, element: &DataType) -> Self {
        Self::read(maps, element, |part| part.keys_and_values()[side])
    }

    fn read(source: &dyn Array, element: &DataType, array: impl Fn(Part) -> Part) -> Self {
        let part = Part::of(source);
        let whole = |row| {
            part(row).map(|part| array(part).elements(element)).map(|slots| (slots, 0..slots.len))
        };
        Self::of_ranges(source, element, (0..source.len()).map(whole), source.nulls().cloned())
    }

    /// For each row, some consecutive elements of one of `source`'s arrays, or none.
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
        meter::check(total * (element.physical().width() + 1));
        assert!(u32::try_from(total).is_ok(), "a batch has 2^32 elements or more");
        let slots = ranges
            .flatten()
            .flat_map(|(slots, range)| range.map(move |index| Some((slots, index))));
        Self { starts, nulls, elements: collect_slots(source, element.physical(), slots) }
    }

    /// For each row that is not null, `pick` appends indices of `elements`, or -1 for a null.
    pub fn picked(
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
                if picks.capacity() != capacity {
                    meter::check(0);
                }
            }
            starts.push(picks.len() as u32);
        }
        let absent = picks.contains(&-1).then(|| picks.iter().map(|&pick| pick >= 0).collect());
        Self { starts, nulls, elements: gather_nullable(elements, &picks, absent.as_ref()) }
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// Each element's row.
    pub fn parents(&self) -> Vec<u32> {
        let mut parents = Vec::with_capacity(self.elements.len());
        (0..self.rows()).for_each(|row| parents.resize(self.starts[row + 1] as usize, row as u32));
        parents
    }

    /// The same rows with other elements.
    pub fn with(&self, elements: ArrayRef) -> Self {
        Self { starts: self.starts.clone(), nulls: self.nulls.clone(), elements }
    }

    pub fn pack(&self, element: &DataType) -> ArrayRef {
        let write = writer(&self.elements, element);
        build(self.rows(), self.nulls.clone(), |row, out| write(self.range(row), out))
    }
}

/// `values` has one for each of the keys' elements.
pub fn pack_maps(keys: &Lists, values: &ArrayRef, types: &[DataType]) -> ArrayRef {
    let (write_keys, write_values) = (writer(&keys.elements, &types[0]), writer(values, &types[1]));
    build(keys.rows(), keys.nulls.clone(), |row, out| {
        let start = out.len();
        out.extend_from_slice(&[0; 8]);
        write_keys(keys.range(row), out);
        let size = (out.len() - start - 8) as u64;
        out[start..start + 8].copy_from_slice(&size.to_le_bytes());
        write_values(keys.range(row), out);
    })
}

enum Source<'a> {
    Fixed(&'a [u8]),
    Bits(&'a arrow_array::BooleanArray),
    Wide(&'a [i128]),
    Bytes(&'a arrow_array::BinaryViewArray),
}

/// What appends some of `elements` as one array.
fn writer<'a>(
    elements: &'a ArrayRef,
    element: &DataType,
) -> impl Fn(Range<usize>, &mut Vec<u8>) + use<'a> {
    let source = match element.physical() {
        Physical::I128 => Source::Wide(values(elements)),
        physical => {
            match_native!(physical, T => Source::Fixed(bytemuck::cast_slice(values::<T>(elements))),
                Physical::Bool => Source::Bits(elements.as_boolean()),
                Physical::Bytes => Source::Bytes(elements.as_binary_view()),
            )
        }
    };
    let (stride, nulls) = (stride(element), elements.nulls());
    move |range, out| {
        let count = range.len();
        let (start, slots) = begin_array(count, stride, out);
        if let Source::Fixed(bytes) = source {
            out[slots..][..count * stride]
                .copy_from_slice(&bytes[range.start * stride..range.end * stride]);
            if nulls.is_none() {
                return;
            }
        }
        for (index, row) in range.enumerate() {
            let slot = slots + index * stride;
            let big_endian;
            let bytes = match source {
                _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => {
                    out[start + 8 + index / 8] |= 1 << (index % 8);
                    out[slot..slot + stride].fill(0);
                    continue;
                }
                Source::Fixed(_) => continue,
                Source::Bits(bits) => {
                    out[slot] = bits.value(row).into();
                    continue;
                }
                Source::Wide(values) => {
                    big_endian = values[row].to_be_bytes();
                    significant_bytes(&big_endian)
                }
                Source::Bytes(strings) if strings.views()[row] as u32 as usize <= MAX_INLINE => {
                    append_inline(start, slot, strings.views()[row], out);
                    continue;
                }
                Source::Bytes(strings) => strings.value(row),
            };
            append(start, slot, bytes, out);
        }
    }
}

/// Appends an array of strings, none of which is null.
pub fn write_strings(strings: &[&[u8]], out: &mut Vec<u8>) {
    let (start, slots) = begin_array(strings.len(), 8, out);
    strings
        .iter()
        .enumerate()
        .for_each(|(index, bytes)| append(start, slots + 8 * index, bytes, out));
}

/// Appends an array of zeros. Returns where it starts, and where its slots do.
#[inline]
fn begin_array(count: usize, stride: usize, out: &mut Vec<u8>) -> (usize, usize) {
    let (start, slots) = (out.len(), out.len() + 8 + count.div_ceil(64) * 8);
    pad(slots + (count * stride).next_multiple_of(8), out);
    out[start..start + 8].copy_from_slice(&(count as u64).to_le_bytes());
    (start, slots)
}

/// Adds a value to the array at `start`, in whole words, and puts its place in a slot.
#[inline]
fn append(start: usize, slot: usize, bytes: &[u8], out: &mut Vec<u8>) {
    place(start, slot, bytes.len(), out);
    out.extend_from_slice(bytes);
    pad(start + (out.len() - start).next_multiple_of(8), out);
}

/// As [`append`], for a string that lies in its view, with zeros after it.
#[inline]
fn append_inline(start: usize, slot: usize, view: u128, out: &mut Vec<u8>) {
    let length = view as u32 as usize;
    let end = out.len() + length.next_multiple_of(8);
    place(start, slot, length, out);
    out.extend_from_slice(&(view >> 32).to_le_bytes());
    out.truncate(end);
}

#[inline]
fn place(start: usize, slot: usize, length: usize, out: &mut [u8]) {
    let place = ((out.len() - start) as u64) << 32 | length as u64;
    out[slot..slot + 8].copy_from_slice(&place.to_le_bytes());
}

/// Appends zeros up to `end`. A copy of a fixed size needs no call, and is mostly enough.
#[inline]
fn pad(end: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&[0; 64]);
    if end <= out.len() { out.truncate(end) } else { out.resize(end, 0) }
}
