//! Splits nested values into the levels and values of Parquet's leaves, as in Dremel's record
//! shredding.

use arrow_array::{Array, ArrayRef};
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::nested::{Lists, field};
use bellows_vector::{gather, set_bit_positions, unpack_bits};

use super::AncientDatetime;

/// A column, or a field, element, key or value that is nested in a column.
pub struct SchemaNode {
    data_type: DataType,
    is_optional: bool,
    /// The definition level at which this node's parent holds a value for it, and the number of
    /// lists and maps around the node.
    parent_levels: LevelPair,
    children: Vec<SchemaNode>,
    /// The index of the first leaf under this node, or of the node itself if it is a leaf.
    first_leaf: usize,
}

/// A definition level and a repetition level.
#[derive(Clone, Copy, Default)]
pub struct LevelPair {
    pub definition: u8,
    pub repetition: u8,
}

/// A leaf's layout, and its maximum levels.
pub type LeafType = (PhysicalType, LevelPair);

/// The levels of consecutive entries. `repetition` is empty for a node that is not in a list or
/// map.
#[derive(Clone, Default)]
pub struct Levels {
    pub definition: Vec<u8>,
    pub repetition: Vec<u8>,
}

/// Receives a leaf's index, its levels and its non-null values.
type LeafVisitor<'a> = dyn FnMut(usize, &Levels, &ArrayRef) -> Result<(), AncientDatetime> + 'a;

impl SchemaNode {
    /// Builds the tree for `data_type`, and appends its leaves to `leaves`. `optional` says whether
    /// each node can be null, with parents before their children.
    ///
    /// Returns `None` if `optional` ends too early, or if a definition level overflows.
    pub fn new(
        data_type: &DataType,
        optional: &mut impl Iterator<Item = bool>,
        parent_levels: LevelPair,
        leaves: &mut Vec<LeafType>,
    ) -> Option<Self> {
        let (is_optional, first_leaf) = (optional.next()?, leaves.len());
        let repeats = u8::from(matches!(data_type, DataType::Array(_) | DataType::Map(_)));
        let inner_levels = LevelPair {
            definition: parent_levels.definition.checked_add(u8::from(is_optional) + repeats)?,
            repetition: parent_levels.repetition + repeats,
        };
        if !data_type.is_nested() {
            leaves.push((data_type.physical(), inner_levels));
        }
        let children = data_type.children().iter();
        let children = children.map(|child| Self::new(child, optional, inner_levels, leaves));
        let children = children.collect::<Option<_>>()?;
        Some(Self {
            data_type: data_type.clone(),
            is_optional,
            parent_levels,
            children,
            first_leaf,
        })
    }

    /// Calls `visit` for each leaf of `column`.
    pub fn shred(&self, column: &ArrayRef, visit: &mut LeafVisitor) -> Result<(), AncientDatetime> {
        self.shred_with_levels(
            column,
            Levels { definition: vec![0; column.len()], repetition: vec![] },
            visit,
        )
    }

    /// Shreds `array`, which has one row for each entry in `levels` whose definition level reaches
    /// that of this node's parent.
    fn shred_with_levels(
        &self,
        array: &ArrayRef,
        mut levels: Levels,
        visit: &mut LeafVisitor,
    ) -> Result<(), AncientDatetime> {
        let array =
            if self.is_optional { self.drop_nulls(array, &mut levels) } else { array.clone() };
        if self.children.is_empty() {
            return visit(self.first_leaf, &levels, &array);
        }
        for (index, child) in self.children.iter().enumerate() {
            let lists = match &self.data_type {
                DataType::Struct(fields) => {
                    child.shred_with_levels(
                        &field(&array, fields, index),
                        levels.clone(),
                        visit,
                    )?;
                    continue;
                }
                DataType::Map(_) => Lists::of_maps(&array, index, &child.data_type),
                _ => Lists::of_arrays(&array, &child.data_type),
            };
            child.shred_with_levels(
                &lists.elements,
                element_levels(&levels, &lists, child.parent_levels),
                visit,
            )?;
        }
        Ok(())
    }

    /// Increments the definition level of each entry whose row in `array` is not null, and returns
    /// those rows.
    fn drop_nulls(&self, array: &ArrayRef, levels: &mut Levels) -> ArrayRef {
        let (entries, parent_level) = (&mut levels.definition, self.parent_levels.definition);
        let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
            entries.iter_mut().for_each(|level| *level += u8::from(*level == parent_level));
            return array.clone();
        };
        let mut valid = vec![0; array.len().next_multiple_of(64)];
        unpack_bits(nulls.inner(), &mut valid);
        // If every entry has a row in `array`, the levels need no test.
        if entries.len() == array.len() {
            entries.iter_mut().zip(valid).for_each(|(level, valid)| *level += valid);
        } else {
            let reached = entries.iter_mut().filter(|level| **level == parent_level);
            reached.zip(valid).for_each(|(level, valid)| *level += valid);
        }
        gather(array, &set_bit_positions(nulls.inner()))
    }
}

/// Returns the levels of the lists' elements. A list with elements becomes one entry for each
/// element. Every other entry, such as a null or empty list, stays as one entry.
fn element_levels(levels: &Levels, lists: &Lists, element: LevelPair) -> Levels {
    let (mut inner, mut row) = (Levels::default(), 0);
    for (entry, &level) in levels.definition.iter().enumerate() {
        // A non-null list, even an empty list, is one definition level below its elements.
        let is_list = level + 1 == element.definition;
        let length = if is_list { lists.range(row).len() } else { 0 };
        row += usize::from(is_list);
        let end = inner.definition.len() + length.max(1);
        inner.definition.resize(end, if length > 0 { element.definition } else { level });
        // The first element keeps its list's repetition level, and the others continue the list.
        inner.repetition.push(levels.repetition.get(entry).copied().unwrap_or(0));
        inner.repetition.resize(end, element.repetition);
    }
    inner
}
