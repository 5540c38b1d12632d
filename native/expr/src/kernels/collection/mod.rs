//! Functions of structs, arrays and maps. Most take a column apart and only pick among its elements.

pub mod access;
pub mod arrays;
pub mod create;
mod find;
pub mod higher_order;
pub mod sets;

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_memory::meter;
use bellows_plan::{DataType, Physical, Value};
use bellows_vector::nested::Lists;
use bellows_vector::{floating_rank, gather, match_native, values};

use super::comparison::{Comparison, compare, ordered};
use crate::vector::{Computed, Vector};

fn lists(arrays: &Vector, element: &DataType, rows: usize) -> Lists {
    Lists::of_arrays(&arrays.full(rows), element)
}

/// Several columns end to end, and where each starts.
fn joined<'a>(columns: impl Iterator<Item = &'a ArrayRef>) -> (ArrayRef, Vec<i32>) {
    let columns: Vec<&dyn Array> = columns.map(AsRef::as_ref).collect();
    let starts = columns
        .iter()
        .scan(0, |end, column| Some(std::mem::replace(end, *end + column.len() as i32)));
    (arrow_select::concat::concat(&columns).expect("the types are equal"), starts.collect())
}

fn indices(range: Range<usize>) -> Range<i32> {
    range.start as i32..range.end as i32
}

/// Arrays of the elements that `pick` appends for each row, unless it fails.
fn picking(
    elements: &ArrayRef,
    element: &DataType,
    (rows, nulls): (usize, Option<NullBuffer>),
    mut pick: impl FnMut(usize, &mut Vec<i32>) -> Option<()>,
) -> Computed {
    let mut failed = vec![false; rows];
    let lists =
        Lists::picked(elements, rows, nulls, |row, picks| failed[row] = pick(row, picks).is_none());
    Computed { array: lists.pack(element), failed: failed.contains(&true).then(|| failed.into()) }
}

/// The elements that equal their row's value of `sought`, which may be null.
fn matching(lists: &Lists, element: &DataType, sought: &Vector) -> BooleanBuffer {
    let (count, sought) = (lists.elements.len(), ordered(sought, element));
    if count == 0 {
        return BooleanBuffer::new_unset(0);
    }
    let sought = if sought.constant {
        sought
    } else {
        Vector::column(gather(&sought.array, &lists.parents()))
    };
    let elements = ordered(&Vector::column(lists.elements.clone()), element);
    &compare(Comparison::Equal, element.physical(), &elements, &sought, count)
        & &elements.valid(count)
}

/// A value that compares as Spark's does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key<'a> {
    Null,
    Number(i128),
    Bytes(&'a [u8]),
}

fn with_keys<T>(elements: &ArrayRef, element: &DataType, f: impl FnOnce(&[Key]) -> T) -> T {
    meter::check(elements.len() * size_of::<Key>());
    let array = ordered(&Vector::column(elements.clone()), element).array;
    let number = |value| match value {
        Value::Floating(value) => Key::Number(floating_rank(value).into()),
        Value::Integer(value) => Key::Number(value),
        _ => Key::Null,
    };
    let mut keys: Vec<Key> = match_native!(element.physical(),
        T => values::<T>(&array).iter().map(|&value| number(bellows_vector::Native::to_value(value))).collect(),
        Physical::Bool => array.as_boolean().values().iter().map(|bit| Key::Number(bit.into())).collect(),
        Physical::Bytes => array.as_binary_view().bytes_iter().map(Key::Bytes).collect(),
    );
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| keys[row] = Key::Null);
    }
    f(&keys)
}

/// Whether equal values are the same value. Which zero or NaN Spark keeps differs by function.
fn is_exact(element: &DataType) -> bool {
    element.is_ordered() && !element.contains(DataType::is_floating)
}
