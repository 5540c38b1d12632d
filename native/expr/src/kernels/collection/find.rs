//! Finds a value in an array, or a key in a map, without unpacking what comes after it.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bellows_memory::meter;
use bellows_plan::{DataType, Physical};
use bellows_vector::match_native;
use bellows_vector::nested::{Lists, Part, Slots};
use hashbrown::HashMap;

use super::{Key, matching, with_keys};
use crate::kernels::ordering::SqlOrd;
use crate::vector::Vector;

/// A constant collection is hashed if it has more elements than this, and more rows search it.
const MAX_SCANNED: usize = 16;

pub struct Finder {
    /// Gives a collection's elements, which for a map are its keys.
    array: fn(Part) -> Part,
    element: DataType,
    /// The last constant collection that was hashed. A literal is the same array in every batch.
    hashed: Mutex<Option<(ArrayRef, Places)>>,
}

/// The place of the first element with each value.
#[derive(Default)]
struct Places {
    numbers: HashMap<i128, usize>,
    strings: HashMap<Box<[u8]>, usize>,
}

impl Places {
    fn of(elements: &ArrayRef, element: &DataType) -> Self {
        let mut places = Self::default();
        with_keys(elements, element, |keys| {
            // Of equal elements the first is inserted last, and stays.
            for (at, key) in keys.iter().enumerate().rev() {
                match *key {
                    Key::Null => None,
                    Key::Number(number) => places.numbers.insert(number, at),
                    Key::Bytes(bytes) => places.strings.insert(bytes.into(), at),
                };
            }
        });
        places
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
        Self { array: |array| array, element: element.clone(), hashed: Mutex::default() }
    }

    pub fn in_maps(key: &DataType) -> Self {
        Self { array: |map| map.keys_and_values()[0], ..Self::in_arrays(key) }
    }

    /// For each row, the index of the first element that equals its value of `sought`, unless either is null.
    pub fn first_equal(
        &self,
        collections: &Vector,
        sought: &Vector,
        rows: usize,
    ) -> Vec<Option<usize>> {
        let (part, element) = (Part::of(&collections.array), &self.element);
        let elements =
            |row| part(collections.index(row)).map(|part| (self.array)(part).elements(element));
        let searched = |row| elements(row).filter(|_| sought.is_valid(row));
        let unpacked = |rows: usize| {
            let whole = (0..rows).map(|row| elements(row).map(|own| (own, 0..own.len)));
            Lists::of_ranges(&collections.array, element, whole, None)
        };
        if collections.constant && elements(0).is_some_and(|own| own.len > MAX_SCANNED) {
            let mut hashed = self.hashed.lock().unwrap_or_else(PoisonError::into_inner);
            hashed.take_if(|(known, _)| !Arc::ptr_eq(known, &collections.array));
            if hashed.is_none() && rows > MAX_SCANNED {
                // Fewer rows would not make it any smaller.
                let places = meter::uninterrupted(|| Places::of(&unpacked(1).elements, element));
                *hashed = Some((collections.array.clone(), places));
            }
            if let Some((_, places)) = &*hashed {
                return with_keys(&sought.array, element, |keys| {
                    keys.iter().map(|key| places.get(key)).collect()
                });
            }
        }
        if element.is_nested() {
            let lists = unpacked(rows);
            let matches = matching(&lists, element, sought);
            let first =
                |row| searched(row).and_then(|_| lists.range(row).position(|at| matches.value(at)));
            return (0..rows).map(first).collect();
        }
        match_native!(element.physical(), T => {
                let value = sought.at::<T>();
                scanned(rows, searched, value, |own, at, value| own.get::<T>(at).sql_eq(value))
            },
            Physical::Bool => {
                let values = sought.array.as_boolean();
                let value = |row| values.value(sought.index(row));
                scanned(rows, searched, value, |own, at, value| (own.get::<i8>(at) != 0) == value)
            }
            Physical::Bytes => {
                let values = sought.array.as_binary_view();
                let value = |row| values.value(sought.index(row));
                scanned(rows, searched, value, |own, at, value| own.part(at).bytes == value)
            }
        )
    }
}

fn scanned<'a, T: Copy>(
    rows: usize,
    searched: impl Fn(usize) -> Option<Slots<'a>>,
    sought: impl Fn(usize) -> T,
    is_equal: impl Fn(&Slots<'a>, usize, T) -> bool,
) -> Vec<Option<usize>> {
    let first = |row| {
        let (own, value) = (searched(row)?, sought(row));
        (0..own.len).find(|&at| !own.is_null(at) && is_equal(&own, at, value))
    };
    (0..rows).map(first).collect()
}
