//! Puts a column together from its leaves' levels. It serves nested columns, and flat ones in an
//! encoding that allows no random access.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_plan::{DataType, Value};
use bellows_vector::nested::{Lists, pack_maps, pack_structs};
use bellows_vector::{Batch, gather, gather_nullable, pack_bits, repeat};
use parquet::file::metadata::RowGroupMetaData;

use crate::chunk::ChunkPages;
use crate::file::Region;
use crate::leaf_window::LeafWindow;
use crate::levels::{LevelReader, Levels};
use crate::page::Rows;
use crate::schema::{Content, Place, Shape};
use crate::{Result, ScanError};

pub struct Assembler {
    shape: Shape,
    leaves: Vec<LeafWindow>,
    /// The rows last decoded.
    window: Option<(Range<usize>, ArrayRef)>,
}

impl Assembler {
    pub fn new(file: &Region, group: &RowGroupMetaData, shape: &Shape) -> Result<Self> {
        let rows = group.num_rows() as usize;
        let leaves = shape.leaves().into_iter().map(|(leaf, conversion, _)| {
            let chunk = group.column(leaf);
            let reader = LevelReader::new(
                ChunkPages::new(file, chunk, rows, conversion)?,
                chunk.num_values().max(0) as usize,
            );
            Ok(LeafWindow::new(reader, chunk.column_descr().max_def_level()))
        });
        Ok(Self { leaves: leaves.collect::<Result<_>>()?, shape: shape.clone(), window: None })
    }

    pub fn leaves(&self) -> usize {
        self.leaves.len()
    }

    /// Puts together the first of `rows` for which no leaf takes over `bytes`, and says where they end.
    /// They must start among those last prepared, or past them.
    pub fn prepare(&mut self, rows: Range<usize>, bytes: usize) -> Result<usize> {
        if let Some((window, _)) =
            self.window.as_ref().filter(|(window, _)| rows.start < window.end)
        {
            return Ok(rows.end.min(window.end));
        }
        self.window = None;
        let mut span = rows;
        for leaf in &mut self.leaves {
            span.end = leaf.reach(span.clone(), bytes)?;
        }
        let mut leaves = self.leaves.iter_mut().map(|leaf| leaf.take(span.clone()));
        let (_, array) = assemble(&self.shape, &mut leaves, Some(span.len()))?;
        self.window = Some((span.clone(), array));
        Ok(span.end)
    }

    /// The rows must be among those last prepared.
    pub fn read(&self, rows: Rows) -> ArrayRef {
        let (window, array) = self.window.as_ref().expect("the rows have been prepared");
        match rows {
            Rows::Span(span) => array.slice(span.start - window.start, span.len()),
            Rows::Listed(rows) => gather(
                array,
                &rows.iter().map(|&row| row - window.start as u32).collect::<Vec<_>>(),
            ),
        }
    }
}

const INCONSISTENT: ScanError = ScanError::Corrupt("a nested column's levels disagree");

impl Place {
    fn begins(self, (&definition, &repetition): (&i16, &i16)) -> bool {
        repetition <= self.repetition && definition >= self.definition
    }
}

/// The values, of which there must be `wanted`, and the levels of their first leaf.
fn assemble(
    shape: &Shape,
    leaves: &mut dyn Iterator<Item = (Levels, ArrayRef)>,
    wanted: Option<usize>,
) -> Result<(Levels, ArrayRef)> {
    let (levels, columns) = match &shape.content {
        Content::Leaf(..) => leaves
            .next()
            .map(|(levels, values)| (levels, vec![Some(values)]))
            .ok_or(INCONSISTENT)?,
        Content::Children(children) => {
            let (mut first, mut count, mut columns) = (None, None, Vec::new());
            for child in children {
                let read =
                    child.as_ref().map(|child| assemble(child, leaves, count)).transpose()?;
                columns.push(read.map(|(levels, column)| {
                    first.get_or_insert(levels);
                    count = Some(column.len());
                    column
                }));
            }
            (first.ok_or(INCONSISTENT)?, columns)
        }
    };
    let entries = || levels.definitions.iter().zip(&levels.repetitions);
    let valid: Vec<u8> = entries()
        .filter(|&entry| shape.place.begins(entry))
        .map(|(&level, _)| (level >= shape.defined).into())
        .collect();
    let (rows, nulls) =
        (valid.len(), valid.contains(&0).then(|| NullBuffer::new(pack_bits(&valid))));
    let count = columns.iter().flatten().map(|column| column.len()).next().unwrap_or(0);
    let types = shape.data_type.children();
    let mut columns: Vec<ArrayRef> = columns
        .into_iter()
        .enumerate()
        .map(|(index, column)| {
            column.unwrap_or_else(|| repeat(&Value::Null, types[index].physical(), count))
        })
        .collect();
    let array = match (&shape.data_type, &shape.content) {
        _ if wanted.is_some_and(|wanted| wanted != rows) => return Err(INCONSISTENT),
        (_, Content::Leaf(..))
            if count + nulls.as_ref().map_or(0, NullBuffer::null_count) != rows =>
        {
            return Err(INCONSISTENT);
        }
        (_, Content::Leaf(..)) if nulls.is_none() => columns.remove(0),
        (_, Content::Leaf(..)) => {
            let ranks = valid.iter().scan(0, |seen, &is_valid| {
                Some(std::mem::replace(seen, *seen + i32::from(is_valid)))
            });
            gather_nullable(&columns[0], &ranks.collect::<Vec<_>>(), nulls.as_ref())
        }
        (DataType::Struct(_), _) if count == rows => {
            pack_structs(&Batch { columns, rows }, types, nulls)
        }
        (DataType::Array(_) | DataType::Map(_), Content::Children(children)) => {
            let (inner, mut starts, mut seen) =
                (children[0].as_ref().ok_or(INCONSISTENT)?.place, Vec::with_capacity(rows + 1), 0);
            for entry in entries() {
                starts.extend(shape.place.begins(entry).then_some(seen));
                seen += u32::from(inner.begins(entry));
            }
            starts.push(seen);
            let lists = Lists { starts, nulls, elements: columns.remove(0) };
            columns
                .first()
                .map_or_else(|| lists.pack(&types[0]), |values| pack_maps(&lists, values, types))
        }
        _ => return Err(INCONSISTENT),
    };
    Ok((levels, array))
}
