//! A compact, growable list of values of one physical layout, which is the state of `collect_list`.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use bellows_memory::meter;
use bellows_plan::PhysicalType;
use bellows_vector::{build, match_native, pack_bits, primitive, values};
use serde::{Deserialize, Serialize};

use super::state::State;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PackedValues {
    /// The values end to end. Each string is preceded by its length, in four bytes.
    bytes: Vec<u8>,
    len: usize,
    /// The positions of the nulls. A null also has a placeholder value in `bytes`.
    nulls: Vec<u32>,
}

impl State for PackedValues {
    fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + 4 * self.nulls.capacity()
    }
}

impl PackedValues {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn extend(&mut self, array: &ArrayRef, physical: PhysicalType, rows: Range<usize>) {
        if let Some(nulls) = array.nulls() {
            let null_positions =
                (self.len as u32..).zip(rows.clone()).filter(|&(_, row)| nulls.is_null(row));
            self.nulls.extend(null_positions.map(|(position, _)| position));
        }
        self.len += rows.len();
        match_native!(physical,
            T => self.bytes.extend_from_slice(bytemuck::cast_slice(&values::<T>(array)[rows])),
            PhysicalType::Bool => self.bytes.extend(rows.map(|row| u8::from(array.as_boolean().value(row)))),
            PhysicalType::Bytes => for row in rows {
                let string = array.as_binary_view().value(row);
                self.bytes.extend_from_slice(&(string.len() as u32).to_ne_bytes());
                self.bytes.extend_from_slice(string);
            }
        )
    }

    /// Concatenates the values of all the lists into one array.
    pub fn unpack(lists: &[Self], physical: PhysicalType) -> ArrayRef {
        let count = lists.iter().map(Self::len).sum();
        meter::check(count * physical.width());
        let nulls = Self::nulls(lists, count);
        match_native!(physical, T => {
                let mut all = vec![T::default(); count];
                Self::copy_into(lists, bytemuck::cast_slice_mut(&mut all));
                primitive(all, nulls)
            },
            PhysicalType::Bool => {
                let mut all = vec![0; count];
                Self::copy_into(lists, &mut all);
                Arc::new(BooleanArray::new(pack_bits(&all), nulls))
            }
            PhysicalType::Bytes => {
                let non_null = lists.iter().flat_map(Self::strings).enumerate();
                let mut non_null = non_null.filter(|&(index, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)));
                build(count, nulls.clone(), |_, out| {
                    let (_, string) = non_null.next().expect("each non-null row has a string");
                    out.extend_from_slice(string)
                })
            }
        )
    }

    fn strings(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let string;
            (string, rest) = after.split_at(u32::from_ne_bytes(*length) as usize);
            Some(string)
        })
    }

    fn copy_into(lists: &[Self], mut out: &mut [u8]) {
        for list in lists {
            out.split_off_mut(..list.bytes.len())
                .expect("`out` has room for every list")
                .copy_from_slice(&list.bytes);
        }
    }

    /// The null buffer of the concatenated lists, or `None` if no list has a null.
    fn nulls(lists: &[Self], count: usize) -> Option<NullBuffer> {
        lists.iter().find(|list| !list.nulls.is_empty())?;
        let mut valid = BooleanBufferBuilder::new(count);
        for list in lists {
            let first = valid.len();
            valid.append_n(list.len, true);
            list.nulls.iter().for_each(|&position| valid.set_bit(first + position as usize, false));
        }
        Some(NullBuffer::new(valid.finish()))
    }
}
