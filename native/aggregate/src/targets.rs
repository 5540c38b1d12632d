//! Which input rows go to which group's state.

use std::ops::Range;

use arrow_buffer::NullBuffer;
use bellows_memory::meter;

/// The rows that a window adds to one state.
#[derive(Debug, Clone)]
pub struct Frame {
    pub rows: Range<usize>,
    /// Whether the state starts as a copy of the one before.
    pub continues: bool,
}

#[derive(Clone, Copy)]
pub enum Targets<'a> {
    /// This many rows, all to the first state.
    One(usize),
    /// Each row to the state with that number.
    Groups(&'a [u32]),
    /// One frame for each state.
    Frames(&'a [Frame]),
}

impl Targets<'_> {
    /// Calls `update` with the part `own` of a state of `stride` items, for each row that is not null.
    #[inline]
    pub(crate) fn visit<T: Clone>(
        self,
        states: &mut [T],
        stride: usize,
        own: Range<usize>,
        nulls: Option<&NullBuffer>,
        mut update: impl FnMut(&mut [T], usize),
    ) {
        let of = |group: usize| group * stride + own.start..group * stride + own.end;
        match (self, nulls.filter(|nulls| nulls.null_count() > 0)) {
            (Self::One(rows), None) => {
                let state = &mut states[of(0)];
                (0..rows).for_each(|row| update(state, row));
            }
            (Self::One(_), Some(nulls)) => {
                let state = &mut states[of(0)];
                nulls.valid_indices().for_each(|row| update(state, row));
            }
            (Self::Groups(ids), None) => {
                for (row, &id) in ids.iter().enumerate() {
                    update(&mut states[of(id as usize)], row);
                }
            }
            (Self::Groups(ids), Some(nulls)) => {
                nulls
                    .valid_indices()
                    .for_each(|row| update(&mut states[of(ids[row] as usize)], row));
            }
            (Self::Frames(frames), nulls) => {
                for (group, frame) in frames.iter().enumerate() {
                    if frame.continues {
                        of(group).for_each(|item| states[item] = states[item - stride].clone());
                    }
                    let rows = frame.rows.clone();
                    for row in rows.filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row))) {
                        update(&mut states[of(group)], row);
                    }
                    if std::mem::needs_drop::<T>() {
                        meter::check(0);
                    }
                }
            }
        }
    }
}
