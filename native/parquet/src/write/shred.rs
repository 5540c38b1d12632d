//! Takes nested values apart into the levels and values of Parquet's leaves.

use arrow_array::{Array, ArrayRef};
use bellows_plan::{DataType, Physical};
use bellows_vector::nested::{Lists, field};
use bellows_vector::{gather, set_rows, unpack_bits};

use super::Ancient;

/// A column, or a part of one.
pub struct Node {
    data_type: DataType,
    is_optional: bool,
    /// The definition level of what holds it, and how many lists it is in.
    depths: [u8; 2],
    children: Vec<Node>,
    /// The number of its first leaf.
    leaf: usize,
}

/// A leaf's layout, and its greatest definition and repetition levels.
pub type Found = (Physical, [u8; 2]);

/// One of each for every entry, but no repetition outside a list.
#[derive(Clone, Default)]
pub struct Levels {
    pub definition: Vec<u8>,
    pub repetition: Vec<u8>,
}

type Visit<'a> = dyn FnMut(usize, &Levels, &ArrayRef) -> Result<(), Ancient> + 'a;

impl Node {
    /// `optional` says of each node, parents first, whether it can be null.
    pub fn new(
        data_type: &DataType,
        optional: &mut impl Iterator<Item = bool>,
        depths: [u8; 2],
        leaves: &mut Vec<Found>,
    ) -> Option<Self> {
        let (is_optional, leaf) = (optional.next()?, leaves.len());
        let repeats = u8::from(matches!(data_type, DataType::Array(_) | DataType::Map(_)));
        let inside = [depths[0].checked_add(u8::from(is_optional) + repeats)?, depths[1] + repeats];
        if !data_type.is_nested() {
            leaves.push((data_type.physical(), inside));
        }
        let children = data_type.children().iter();
        let children = children.map(|child| Self::new(child, optional, inside, leaves));
        let children = children.collect::<Option<_>>()?;
        Some(Self { data_type: data_type.clone(), is_optional, depths, children, leaf })
    }

    /// Visits each leaf with its levels, and the values that are not null.
    pub fn shred(&self, column: &ArrayRef, visit: &mut Visit) -> Result<(), Ancient> {
        self.descend(
            column,
            Levels { definition: vec![0; column.len()], repetition: vec![] },
            visit,
        )
    }

    /// `array` has a row for each entry that is defined as far as this node's holder.
    fn descend(
        &self,
        array: &ArrayRef,
        mut levels: Levels,
        visit: &mut Visit,
    ) -> Result<(), Ancient> {
        let array = if self.is_optional { self.present(array, &mut levels) } else { array.clone() };
        if self.children.is_empty() {
            return visit(self.leaf, &levels, &array);
        }
        for (index, child) in self.children.iter().enumerate() {
            let lists = match &self.data_type {
                DataType::Struct(fields) => {
                    child.descend(&field(&array, fields, index), levels.clone(), visit)?;
                    continue;
                }
                DataType::Map(_) => Lists::of_maps(&array, index, &child.data_type),
                _ => Lists::of_arrays(&array, &child.data_type),
            };
            child.descend(&lists.elements, repeated(&levels, &lists, child.depths), visit)?;
        }
        Ok(())
    }

    /// Raises the levels of the rows that are not null, and gives those.
    fn present(&self, array: &ArrayRef, levels: &mut Levels) -> ArrayRef {
        let (entries, holder) = (&mut levels.definition, self.depths[0]);
        let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
            entries.iter_mut().for_each(|level| *level += u8::from(*level == holder));
            return array.clone();
        };
        let mut valid = vec![0; array.len().next_multiple_of(64)];
        unpack_bits(nulls.inner(), &mut valid);
        if entries.len() == array.len() {
            entries.iter_mut().zip(valid).for_each(|(level, valid)| *level += valid);
        } else {
            let reached = entries.iter_mut().filter(|level| **level == holder);
            reached.zip(valid).for_each(|(level, valid)| *level += valid);
        }
        gather(array, &set_rows(nulls.inner()))
    }
}

/// An entry for each element of the lists, and for each entry that has none.
fn repeated(levels: &Levels, lists: &Lists, [defined, depth]: [u8; 2]) -> Levels {
    let (mut inner, mut row) = (Levels::default(), 0);
    for (entry, &level) in levels.definition.iter().enumerate() {
        let is_list = level + 1 == defined;
        let length = if is_list { lists.range(row).len() } else { 0 };
        row += usize::from(is_list);
        let end = inner.definition.len() + length.max(1);
        inner.definition.resize(end, if length > 0 { defined } else { level });
        inner.repetition.push(levels.repetition.get(entry).copied().unwrap_or(0));
        inner.repetition.resize(end, depth);
    }
    inner
}
