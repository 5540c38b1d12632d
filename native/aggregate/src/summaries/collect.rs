//! `collect_list` and `collect_set`. Spark's buffer is an `UnsafeRow` whose one field is the array.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use bellows_plan::{DataType, Value};
use bellows_vector::nested::{Lists, field, pack_structs};
use bellows_vector::{Batch, from_values, value_at};
use hashbrown::HashSet;

use super::Summarise;
use super::packed::PackedValues;
use super::state::{State, collected_bytes};

/// The values that rows add, and each row's among them.
fn incoming(
    array: &ArrayRef,
    element: &DataType,
    merge: bool,
) -> (ArrayRef, impl Fn(usize) -> Range<usize> + use<>) {
    let lists = merge.then(|| {
        Lists::of_arrays(&field(array, &[DataType::Array(element.clone().into())], 0), element)
    });
    let values = lists.as_ref().map_or(array, |lists| &lists.elements).clone();
    (values, move |row| lists.as_ref().map_or(row..row + 1, |lists| lists.range(row)))
}

fn buffers(starts: Vec<u32>, elements: ArrayRef, element: &DataType) -> Vec<ArrayRef> {
    let rows = starts.len() - 1;
    let columns = vec![Lists { starts, nulls: None, elements }.pack(element)];
    vec![pack_structs(
        &Batch { columns, rows },
        &[DataType::Array(Arc::new(element.clone()))],
        None,
    )]
}

fn starts(lengths: impl Iterator<Item = usize>) -> Vec<u32> {
    let ends = lengths.scan(0, |end, length| {
        *end += length;
        Some(u32::try_from(*end).expect("a batch has fewer than 2^32 elements"))
    });
    [0].into_iter().chain(ends).collect()
}

pub struct CollectList {
    pub element: DataType,
    pub merge: bool,
}

impl Summarise for CollectList {
    type State = PackedValues;

    fn adder<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        let ((values, of), physical) =
            (incoming(&args[0], &self.element, self.merge), self.element.physical());
        move |state, row| {
            let before = state.held_bytes();
            state.extend(&values, physical, of(row));
            state.held_bytes() - before
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        let elements = PackedValues::unpack(states, self.element.physical());
        buffers(starts(states.iter().map(PackedValues::len)), elements, &self.element)
    }
}

/// Equal values must have equal bits.
pub struct CollectSet {
    pub element: DataType,
    pub merge: bool,
}

impl Summarise for CollectSet {
    type State = HashSet<Value, foldhash::fast::FixedState>;

    fn adder<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        let ((values, of), physical) =
            (incoming(&args[0], &self.element, self.merge), self.element.physical());
        move |state, row| {
            let add = |at| {
                let value = value_at(&values, physical, at);
                let size = collected_bytes(&value);
                if state.insert(value) { size } else { 0 }
            };
            of(row).map(add).sum()
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        let values: Vec<Value> = states.iter().flatten().cloned().collect();
        let elements = from_values(&values, self.element.physical());
        buffers(starts(states.iter().map(HashSet::len)), elements, &self.element)
    }
}
