//! Unpacks arrays and maps into flat columns of their elements, and packs such columns again.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_memory::meter;
use bellows_plan::DataType;

use super::array_writer::ArrayWriter;
use super::slots::collect_ranges;
use super::{Flat, Part, Slots, Unpacked};
use crate::{build_sized, gather_nullable};

/// An unpacked column of arrays, with the elements of all rows in one flat column. A null array has
/// no elements.
#[derive(Clone, Debug)]
pub struct Lists {
    /// Offsets into `elements`. Row `r` has the elements from `starts[r]` up to `starts[r + 1]`.
    pub starts: Vec<u32>,
    pub nulls: Option<NullBuffer>,
    pub elements: ArrayRef,
}

impl Lists {
    /// Unpacks a column of arrays.
    pub fn of_arrays(arrays: &dyn Array, element: &DataType) -> Self {
        match Unpacked::of(arrays) {
            Some(Unpacked { flat: Flat::Arrays(lists), types, .. }) if types[0] == *element => {
                lists.clone()
            }
            _ => Self::unpack(arrays, element, |part| part),
        }
    }

    /// Unpacks the keys of a column of maps if `side` is 0, or the values if `side` is 1.
    pub fn of_maps(maps: &dyn Array, side: usize, element: &DataType) -> Self {
        match Unpacked::of(maps) {
            Some(Unpacked { flat: Flat::Maps(keys, values), types, .. })
                if types[side] == *element =>
            {
                keys.with([&keys.elements, values][side].clone())
            }
            _ => Self::unpack(maps, element, |part| part.keys_and_values()[side]),
        }
    }

    /// Returns the arrays or the maps' keys, if they are at hand without unpacking.
    pub fn at_hand(collections: &dyn Array) -> Option<&Self> {
        match &Unpacked::of(collections)?.flat {
            Flat::Arrays(lists) | Flat::Maps(lists, _) => Some(lists),
            Flat::Structs(..) => None,
        }
    }

    /// Whether every element belongs to an array that is not null, as after unpacking.
    pub(super) fn has_only_used_elements(&self) -> bool {
        let nulls_are_empty = |nulls: &NullBuffer| {
            (!nulls.inner()).set_indices().all(|row| self.range(row).is_empty())
        };
        (self.starts[0], self.starts[self.rows()] as usize) == (0, self.elements.len())
            && self.nulls.as_ref().is_none_or(nulls_are_empty)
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
        // Each element takes its value's width, and at most a byte for its validity.
        meter::check(total * (element.physical().width() + 1));
        assert!(u32::try_from(total).is_ok(), "a batch has 2^32 elements or more");
        let elements = collect_ranges(source, element.physical(), ranges, total);
        Self { starts, nulls, elements }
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
        // Counting the rows that end at each element takes no branch that depends on their lengths.
        let count = self.starts[self.rows()] as usize;
        let mut parents = vec![0; count + 1];
        self.starts[1..].iter().for_each(|&end| parents[end as usize] += 1);
        parents.truncate(count);
        let mut row = 0;
        for parent in &mut parents {
            row += *parent;
            *parent = row;
        }
        parents
    }

    /// Returns lists with the same offsets and nulls, but different elements.
    pub fn with(&self, elements: ArrayRef) -> Self {
        Self { starts: self.starts.clone(), nulls: self.nulls.clone(), elements }
    }

    /// Packs each row as an `UnsafeArrayData`.
    pub fn pack(&self, element: &DataType) -> ArrayRef {
        Flat::Arrays(self.clone()).into_array(std::slice::from_ref(element))
    }
}

pub(super) fn write_arrays(lists: &Lists, element: &DataType) -> ArrayRef {
    let writer = ArrayWriter::new(&lists.elements, element);
    let size = |row| writer.size(lists.range(row));
    build_sized(lists.rows(), lists.nulls.clone(), size, |row, out| {
        writer.write(lists.range(row), out)
    })
}

/// Packs each row as an `UnsafeMapData`. `values` has one entry per element of `keys`, and `types`
/// holds the key type and the value type.
pub fn pack_maps(keys: &Lists, values: &ArrayRef, types: &[DataType]) -> ArrayRef {
    Flat::Maps(keys.clone(), values.clone()).into_array(types)
}

pub(super) fn write_maps(keys: &Lists, values: &ArrayRef, types: &[DataType]) -> ArrayRef {
    let (key_writer, value_writer) =
        (ArrayWriter::new(&keys.elements, &types[0]), ArrayWriter::new(values, &types[1]));
    let size = |row| 8 + key_writer.size(keys.range(row)) + value_writer.size(keys.range(row));
    build_sized(keys.rows(), keys.nulls.clone(), size, |row, out| {
        // A map starts with the size of its key array.
        let key_bytes = key_writer.size(keys.range(row));
        out[..8].copy_from_slice(&(key_bytes as u64).to_le_bytes());
        key_writer.write(keys.range(row), &mut out[8..]);
        value_writer.write(keys.range(row), &mut out[8 + key_bytes..]);
    })
}
