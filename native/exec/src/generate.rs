//! Spark's `GenerateExec`, as for `explode`: outputs a row for each element of an array, in batches
//! of bounded size.
//!
//! The output has the input columns that the plan keeps, then the element's position, then the
//! element.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_plan::{DataType, PhysicalType, Value};
use bellows_vector::nested::Lists;
use bellows_vector::{BATCH_ROWS, Batch, gather, gather_nullable, primitive, repeat, values};

use crate::Result;
use crate::pipeline::Transform;

pub struct Generate {
    /// The input column to explode. It holds arrays, or counts that each stand for that many null
    /// elements.
    column: usize,
    /// The input columns that are copied to each output row.
    carried_columns: Vec<usize>,
    /// Whether a row without elements outputs one row, with a null position and element.
    outer: bool,
    /// The arrays' element type, or `None` if the column holds counts.
    element_type: Option<DataType>,
    current: Option<PendingBatch>,
}

/// An input batch that has been partly output.
struct PendingBatch {
    carried_columns: Vec<ArrayRef>,
    /// The number of elements in each row.
    counts: Vec<usize>,
    lists: Option<Lists>,
    /// The next input row to output.
    row: usize,
    /// How many elements of that row have been output already.
    next_element: usize,
}

impl Generate {
    pub fn new(input: &[DataType], column: usize, carried_columns: &[usize], outer: bool) -> Self {
        let element_type = input[column].element().cloned();
        Self { column, carried_columns: carried_columns.into(), outer, element_type, current: None }
    }
}

impl Transform for Generate {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let column = &batch.columns[self.column];
        let lists = self.element_type.as_ref().map(|element| Lists::of_arrays(column, element));
        let counts = (0..batch.rows).map(|row| match &lists {
            Some(lists) => lists.range(row).len(),
            None if column.is_null(row) => 0,
            None => values::<i64>(column)[row].max(0) as usize,
        });
        let counts = counts.collect();
        self.current = Some(PendingBatch {
            carried_columns: batch.select_columns(&self.carried_columns),
            counts,
            lists,
            row: 0,
            next_element: 0,
        });
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some(PendingBatch { carried_columns, counts, lists, row, next_element }) =
            &mut self.current
        else {
            return Ok(None);
        };
        // For each output row: its input row, and its element's position, or -1 if it has none.
        let (mut parents, mut positions) = (Vec::new(), Vec::new());
        while *row < counts.len() && parents.len() < BATCH_ROWS {
            let taken = (counts[*row] - *next_element).min(BATCH_ROWS - parents.len());
            // A count can exceed `i32::MAX`. The mask keeps such a position from turning negative,
            // which would mean that there is no element.
            positions.extend(
                (*next_element..*next_element + taken).map(|position| position as i32 & i32::MAX),
            );
            if self.outer && counts[*row] == 0 {
                positions.push(-1);
            }
            parents.resize(positions.len(), *row as u32);
            *next_element += taken;
            if *next_element == counts[*row] {
                (*row, *next_element) = (*row + 1, 0);
            }
        }
        let rows = parents.len();
        let nulls: Option<NullBuffer> =
            self.outer.then(|| positions.iter().map(|&position| position >= 0).collect());
        let elements = match lists {
            // Without rows for empty arrays, the elements are output just as they are stored.
            Some(lists) if !self.outer && rows > 0 => {
                let first = lists.starts[parents[0] as usize] as usize + positions[0] as usize;
                lists.elements.slice(first, rows)
            }
            Some(lists) => {
                let index =
                    |(&row, position): (&u32, &i32)| lists.starts[row as usize] as i32 + position;
                let indices: Vec<i32> = parents.iter().zip(&positions).map(index).collect();
                gather_nullable(&lists.elements, &indices, nulls.as_ref())
            }
            None => repeat(&Value::Null, PhysicalType::Bool, rows),
        };
        let columns = carried_columns.iter().map(|column| gather(column, &parents));
        let columns = columns.chain([primitive(positions, nulls), elements]).collect();
        if *row == counts.len() {
            self.current = None;
        }
        Ok(Some(Batch { columns, rows }))
    }
}
