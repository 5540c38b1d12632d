//! A join's build side, indexed by key.

use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_expr::KeyIndex;
use bellows_hash::{KeyLayout, KeyTable};
use bellows_memory::Reservation;
use bellows_plan::{DataType, Physical};
use bellows_scan::RuntimeFilter;
use bellows_vector::{
    BATCH_ROWS, Batch, array_bytes, gather, group_rows, pack_bits, primitive, set_rows, values,
};

use crate::Result;
use crate::buffered::Buffered;
use crate::context::Context;

pub const HOLDER: &str = "a join";

/// An integer key indexes an array if its range is this short, or this many times the rows.
const DENSE_RANGE: u64 = 1 << 18;
const DENSE_RANGE_PER_ROW: u64 = 12;
/// The most that a row adds to either index, apart from its packed key, and to the lists of matches.
const ROW_OVERHEAD: usize = 60;

enum Index {
    Dense {
        least: i64,
        entries: Vec<i32>,
    },
    /// With the entry of each key's number, if they differ.
    Hashed(Box<KeyTable>, Option<Vec<u32>>),
}

impl Index {
    fn bytes(&self) -> usize {
        match self {
            Self::Dense { entries, .. } => 4 * entries.len(),
            Self::Hashed(table, entries) => {
                table.bytes_with(0) + 4 * entries.as_ref().map_or(0, Vec::len)
            }
        }
    }
}

/// If no two rows have the same key, a key's entry is its row. Otherwise it numbers a list of rows.
pub struct JoinTable {
    pub rows: Batch,
    pub has_null_key: bool,
    index: Index,
    /// Where each list starts, and the lists.
    lists: Option<(Vec<u32>, Vec<u32>)>,
    keys: Vec<(ArrayRef, Physical)>,
    runtime_filters: OnceLock<Vec<Option<Arc<RuntimeFilter>>>>,
    types: Vec<DataType>,
    reservation: Reservation,
}

fn layout(types: &[DataType], keys: &[usize]) -> KeyLayout {
    KeyLayout::new(&keys.iter().map(|&key| types[key].physical()).collect::<Vec<_>>(), false)
}

impl JoinTable {
    /// Holds rows together with the memory that indexing them will take.
    pub fn buffer(context: &Context, types: &[DataType], keys: &[usize]) -> Buffered {
        let overhead = ROW_OVERHEAD + 8 * layout(types, keys).words;
        Buffered::new(context.reservation(HOLDER), context, types, overhead)
    }

    pub fn index(context: &Context, mut input: Buffered, keys: &[usize]) -> Result<Self> {
        let (layout, mut bytes) = (layout(&input.types, keys), input.bytes() + input.rows());
        let layouts: Vec<Physical> = layout.fields.iter().map(|field| field.physical).collect();
        let rows = input.take();
        context.host.task.check_cancelled()?;
        let mut keys = rows.pick(keys);
        let present = any_null(&keys).map(|nulls| set_rows(nulls.inner()));
        if let Some(present) = &present {
            keys.iter_mut().for_each(|key| *key = gather(key, present));
        }
        let count = present.as_ref().map_or(rows.rows, Vec::len);
        let (mut index, ids, distinct) = match layouts[..] {
            _ if count == 0 => (Index::Dense { least: 0, entries: vec![-1] }, Vec::new(), 0),
            [Physical::I32] if let Some(dense) = dense(values::<i32>(&keys[0])) => dense,
            [Physical::I64] if let Some(dense) = dense(values::<i64>(&keys[0])) => dense,
            _ => hashed(context, &keys, layout, count)?,
        };
        context.host.task.check_cancelled()?;
        let has_null_key = present.is_some();
        let lists = (distinct < count).then(|| lists(&ids, distinct, present.as_deref()));
        match (&mut index, present.filter(|_| lists.is_none())) {
            (Index::Dense { entries, .. }, Some(present)) => {
                entries
                    .iter_mut()
                    .filter(|id| **id >= 0)
                    .for_each(|id| *id = present[*id as usize] as i32);
            }
            (Index::Hashed(_, entries), present) => *entries = present,
            _ => {}
        }
        bytes += index.bytes()
            + lists.as_ref().map_or(0, |(starts, rows)| 4 * (starts.len() + rows.len()));
        bytes += if has_null_key { keys.iter().map(array_bytes).sum() } else { 0 };
        let Buffered { types, mut reservation, .. } = input;
        // An index that is larger than was reserved for is so by little, and is built already.
        reservation.resize(bytes);
        let keys = keys.into_iter().zip(layouts).collect();
        Ok(Self {
            rows,
            has_null_key,
            index,
            lists,
            keys,
            runtime_filters: OnceLock::new(),
            types,
            reservation,
        })
    }

    pub fn types(&self) -> &[DataType] {
        &self.types
    }

    pub fn bytes(&self) -> usize {
        self.reservation.size()
    }

    pub fn is_unique(&self) -> bool {
        self.lists.is_none()
    }

    pub fn matches_nothing(&self) -> bool {
        matches!(&self.index, Index::Dense { entries, .. } if entries.len() == 1)
    }

    /// The rows of an entry.
    #[inline]
    pub fn matches<'a>(&'a self, entry: &'a u32) -> &'a [u32] {
        match &self.lists {
            Some((starts, rows)) => {
                &rows[starts[*entry as usize] as usize..starts[*entry as usize + 1] as usize]
            }
            None => std::slice::from_ref(entry),
        }
    }

    /// For each key column, a set that a matching row's value is in.
    pub fn runtime_filters(&self) -> &[Option<Arc<RuntimeFilter>>] {
        let set = |(key, physical): &(ArrayRef, Physical)| {
            RuntimeFilter::new(key, *physical).map(Arc::new)
        };
        self.runtime_filters.get_or_init(|| self.keys.iter().map(set).collect())
    }
}

impl KeyIndex for JoinTable {
    fn find(&self, keys: &[ArrayRef], rows: usize) -> ArrayRef {
        let entries: Vec<i32> = match &self.index {
            _ if self.matches_nothing() => vec![-1; rows],
            Index::Dense { least, entries } => {
                let entry =
                    |key: i64| entries[(key.wrapping_sub(*least) as usize).min(entries.len() - 1)];
                match self.keys[0].1 {
                    Physical::I32 => {
                        values::<i32>(&keys[0]).iter().map(|&key| entry(key.into())).collect()
                    }
                    _ => values::<i64>(&keys[0]).iter().map(|&key| entry(key)).collect(),
                }
            }
            Index::Hashed(table, None) => table.find(keys, rows),
            Index::Hashed(table, Some(entries)) => {
                let entry = |id: i32| entries.get(id as usize).map_or(-1, |&entry| entry as i32);
                table.find(keys, rows).into_iter().map(entry).collect()
            }
        };
        let found = NullBuffer::new(pack_bits(
            &entries.iter().map(|&entry| u8::from(entry >= 0)).collect::<Vec<_>>(),
        ));
        primitive(entries, NullBuffer::union(Some(&found), any_null(keys).as_ref()))
    }

    fn dense(&self) -> Option<(i64, &[i32])> {
        match (&self.index, &self.keys[..]) {
            (Index::Dense { least, entries }, [(_, Physical::I32 | Physical::I64)]) => {
                Some((*least, entries))
            }
            _ => None,
        }
    }
}

pub fn any_null(keys: &[ArrayRef]) -> Option<NullBuffer> {
    let nulls = keys.iter().fold(None, |nulls, key| NullBuffer::union(nulls.as_ref(), key.nulls()));
    nulls.filter(|nulls| nulls.null_count() > 0)
}

/// An index, each row's key's number in order of first appearance, and how many keys there are.
type Numbered = (Index, Vec<u32>, usize);

fn dense<T: Copy + Ord + Into<i64>>(keys: &[T]) -> Option<Numbered> {
    let (least, greatest): (i64, i64) =
        (keys.iter().copied().min()?.into(), keys.iter().copied().max()?.into());
    let range = greatest.abs_diff(least);
    (range < DENSE_RANGE.max(DENSE_RANGE_PER_ROW * keys.len() as u64)).then_some(())?;
    let (mut entries, mut distinct) = (vec![-1; range as usize + 2], 0);
    let ids = keys.iter().map(|&key| {
        let entry = &mut entries[(key.into() - least) as usize];
        if *entry < 0 {
            (*entry, distinct) = (distinct as i32, distinct + 1);
        }
        *entry as u32
    });
    let ids = ids.collect();
    Some((Index::Dense { least, entries }, ids, distinct))
}

fn hashed(
    context: &Context,
    keys: &[ArrayRef],
    layout: KeyLayout,
    rows: usize,
) -> Result<Numbered> {
    let (mut table, mut ids) = (KeyTable::new(layout, Vec::new()), Vec::with_capacity(rows));
    for start in (0..rows).step_by(BATCH_ROWS) {
        context.host.task.check_cancelled()?;
        let length = BATCH_ROWS.min(rows - start);
        ids.extend(
            table.insert(
                &keys.iter().map(|key| key.slice(start, length)).collect::<Vec<_>>(),
                length,
            ),
        );
        // If the first keys all differ, the rest will too, and growing by steps is wasted.
        if start == 0 && table.len() == length {
            table.reserve(rows - length);
        }
    }
    let distinct = table.len();
    Ok((Index::Hashed(Box::new(table), None), ids, distinct))
}

/// Sorts the rows by their keys' numbers. `rows` names them, if some were left out.
fn lists(ids: &[u32], distinct: usize, rows: Option<&[u32]>) -> (Vec<u32>, Vec<u32>) {
    let (mut lists, starts) = group_rows(ids, distinct);
    if let Some(rows) = rows {
        lists.iter_mut().for_each(|row| *row = rows[*row as usize]);
    }
    (starts, lists)
}
