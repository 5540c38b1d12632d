//! Finds a value in an array or a key in a map. Flat elements are compared in place, so the search
//! stops at the first match without unpacking the rest.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bellows_memory::meter;
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::match_native;
use bellows_vector::nested::{Lists, Part, Slots};
use hashbrown::HashMap;

use super::{Key, equal_elements, with_keys};
use crate::kernels::ordering::SqlOrd;
use crate::vector::Vector;

/// A constant collection gets a hash index if both its number of elements and the batch's number of
/// rows exceed this.
const MAX_SCANNED: usize = 16;

/// Searches the arrays or maps of one call.
pub struct Finder {
    /// Returns the array to search in a collection: the array itself, or a map's keys.
    array: fn(Part) -> Part,
    element: DataType,
    /// The last constant collection that was indexed, and its index. A literal is the same
    /// `ArrayRef` in every batch, so its index is built once.
    cached_index: Mutex<Option<(ArrayRef, HashIndex)>>,
}

/// A hash index from each value in a collection to the position of its first occurrence.
#[derive(Default)]
struct HashIndex {
    numbers: HashMap<i128, usize>,
    strings: HashMap<Box<[u8]>, usize>,
}

impl HashIndex {
    fn new(elements: &ArrayRef, element: &DataType) -> Self {
        let mut index = Self::default();
        with_keys(elements, element, |keys| {
            // Inserting in reverse lets the first of equal elements overwrite the others.
            for (position, key) in keys.iter().enumerate().rev() {
                match *key {
                    Key::Null => None,
                    Key::Number(number) => index.numbers.insert(number, position),
                    Key::Bytes(bytes) => index.strings.insert(bytes.into(), position),
                };
            }
        });
        index
    }

    fn get(&self, key: &Key) -> Option<usize> {
        match key {
            Key::Null => None,
            Key::Number(number) => self.numbers.get(number).copied(),
            Key::Bytes(bytes) => self.strings.get(*bytes).copied(),
        }
    }
}

impl Finder {
    pub fn in_arrays(element: &DataType) -> Self {
        Self { array: |array| array, element: element.clone(), cached_index: Mutex::default() }
    }

    pub fn in_maps(key: &DataType) -> Self {
        Self { array: |map| map.keys_and_values()[0], ..Self::in_arrays(key) }
    }

    /// For each row, returns the index of the first element that equals the row's value of
    /// `sought`. A null equals nothing.
    pub fn first_equal(
        &self,
        collections: &Vector,
        sought: &Vector,
        rows: usize,
    ) -> Vec<Option<usize>> {
        let element = &self.element;
        let first_in = |lists: &Lists| {
            let matches = equal_elements(lists, element, sought);
            let first = |row| {
                lists
                    .range(row)
                    .position(|index| matches.value(index))
                    .filter(|_| sought.is_valid(row))
            };
            (0..rows).map(first).collect()
        };
        if let Some(lists) = Lists::at_hand(&collections.array).filter(|_| !collections.constant) {
            return first_in(lists);
        }
        let part = Part::of(&collections.array);
        let elements =
            |row| part(collections.index(row)).map(|part| (self.array)(part).elements(element));
        let searched = |row| elements(row).filter(|_| sought.is_valid(row));
        let unpacked = |rows: usize| {
            let ranges = (0..rows).map(|row| elements(row).map(|slots| (slots, 0..slots.len)));
            Lists::of_ranges(&collections.array, element, ranges, None)
        };
        if collections.constant && elements(0).is_some_and(|slots| slots.len > MAX_SCANNED) {
            let mut cached_index = self.cached_index.lock().unwrap_or_else(PoisonError::into_inner);
            cached_index.take_if(|(indexed, _)| !Arc::ptr_eq(indexed, &collections.array));
            if cached_index.is_none() && rows > MAX_SCANNED {
                // The index's size does not depend on the number of rows, so interrupting this to
                // retry with fewer would not help.
                let index = meter::uninterrupted(|| HashIndex::new(&unpacked(1).elements, element));
                *cached_index = Some((collections.array.clone(), index));
            }
            if let Some((_, index)) = &*cached_index {
                return with_keys(&sought.array, element, |keys| {
                    keys.iter().map(|key| index.get(key)).collect()
                });
            }
        }
        if element.is_nested() {
            return first_in(&unpacked(rows));
        }
        match_native!(element.physical(), T => {
                let value = sought.reader::<T>();
                linear_search(rows, searched, value, |slots, index, value| slots.get::<T>(index).sql_eq(value))
            },
            PhysicalType::Bool => {
                let values = sought.array.as_boolean();
                let value = |row| values.value(sought.index(row));
                linear_search(rows, searched, value, |slots, index, value| (slots.get::<i8>(index) != 0) == value)
            }
            PhysicalType::Bytes => {
                let values = sought.array.as_binary_view();
                let value = |row| values.value(sought.index(row));
                linear_search(rows, searched, value, |slots, index, value| slots.part(index).bytes == value)
            }
        )
    }
}

/// Searches each row's elements linearly.
fn linear_search<'a, T: Copy>(
    rows: usize,
    searched: impl Fn(usize) -> Option<Slots<'a>>,
    sought: impl Fn(usize) -> T,
    is_equal: impl Fn(&Slots<'a>, usize, T) -> bool,
) -> Vec<Option<usize>> {
    let first = |row| {
        let (slots, value) = (searched(row)?, sought(row));
        (0..slots.len).find(|&index| !slots.is_null(index) && is_equal(&slots, index, value))
    };
    (0..rows).map(first).collect()
}
