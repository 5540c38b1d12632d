//! `collect_list` and `collect_set`. Spark's buffer is an `UnsafeRow` whose one field is the array.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use bellows_batch::nested::{Lists, field, pack_structs};
use bellows_batch::{Batch, from_values, value_at};
use bellows_plan::{DataType, Value};
use hashbrown::HashSet;

use super::Summarise;
use super::state::collected_bytes;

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

fn buffers<'a>(
    states: impl Iterator<Item = impl Iterator<Item = &'a Value>>,
    element: &DataType,
) -> Vec<ArrayRef> {
    let (mut starts, mut values) = (vec![0], Vec::new());
    for state in states {
        values.extend(state.cloned());
        starts.push(values.len() as u32);
    }
    let lists = Lists { starts, nulls: None, elements: from_values(&values, element.physical()) };
    let arrays = Batch { columns: vec![lists.pack(element)], rows: lists.rows() };
    vec![pack_structs(&arrays, &[DataType::Array(Arc::new(element.clone()))], None)]
}

pub struct CollectList {
    pub element: DataType,
    pub merge: bool,
}

impl Summarise for CollectList {
    type State = Vec<Value>;

    fn adder<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        let ((values, of), physical) =
            (incoming(&args[0], &self.element, self.merge), self.element.physical());
        move |state, row| {
            let add = |at| collected_bytes(state.push_mut(value_at(&values, physical, at)));
            of(row).map(add).sum()
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        buffers(states.iter().map(|state| state.iter()), &self.element)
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
        buffers(states.iter().map(|state| state.iter()), &self.element)
    }
}
