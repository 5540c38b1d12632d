//! Yields a row for each element of an array, a bounded number at a time.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_plan::{DataType, Physical, Value};
use bellows_vector::nested::Lists;
use bellows_vector::{BATCH_ROWS, Batch, gather, gather_nullable, primitive, repeat, values};

use crate::Result;
use crate::pipeline::Transform;

pub struct Generate {
    column: usize,
    kept: Vec<usize>,
    outer: bool,
    /// `None` if the column holds counts.
    element: Option<DataType>,
    current: Option<Current>,
}

struct Current {
    kept: Vec<ArrayRef>,
    counts: Vec<usize>,
    lists: Option<Lists>,
    /// The next row, and how many of its elements have been yielded.
    row: usize,
    done: usize,
}

impl Generate {
    pub fn new(input: &[DataType], column: usize, kept: &[usize], outer: bool) -> Self {
        let element = input[column].element().cloned();
        Self { column, kept: kept.into(), outer, element, current: None }
    }
}

impl Transform for Generate {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let column = &batch.columns[self.column];
        let lists = self.element.as_ref().map(|element| Lists::of_arrays(column, element));
        let counts = (0..batch.rows).map(|row| match &lists {
            Some(lists) => lists.range(row).len(),
            None if column.is_null(row) => 0,
            None => values::<i64>(column)[row].max(0) as usize,
        });
        let counts = counts.collect();
        self.current =
            Some(Current { kept: batch.pick(&self.kept), counts, lists, row: 0, done: 0 });
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some(Current { kept, counts, lists, row, done }) = &mut self.current else {
            return Ok(None);
        };
        let (mut parents, mut positions) = (Vec::new(), Vec::new());
        while *row < counts.len() && parents.len() < BATCH_ROWS {
            let taken = (counts[*row] - *done).min(BATCH_ROWS - parents.len());
            positions.extend((*done..*done + taken).map(|position| position as i32 & i32::MAX));
            if self.outer && counts[*row] == 0 {
                positions.push(-1);
            }
            parents.resize(positions.len(), *row as u32);
            *done += taken;
            if *done == counts[*row] {
                (*row, *done) = (*row + 1, 0);
            }
        }
        let rows = parents.len();
        let nulls: Option<NullBuffer> =
            self.outer.then(|| positions.iter().map(|&at| at >= 0).collect());
        let elements = match lists {
            Some(lists) => {
                let index = |(&row, at): (&u32, &i32)| lists.starts[row as usize] as i32 + at;
                let indices: Vec<i32> = parents.iter().zip(&positions).map(index).collect();
                gather_nullable(&lists.elements, &indices, nulls.as_ref())
            }
            None => repeat(&Value::Null, Physical::Bool, rows),
        };
        let columns = kept.iter().map(|column| gather(column, &parents));
        let columns = columns.chain([primitive(positions, nulls), elements]).collect();
        if *row == counts.len() {
            self.current = None;
        }
        Ok(Some(Batch { columns, rows }))
    }
}
