//! Maps input rows to the aggregate states that they update, for both groups and window frames.

use std::ops::Range;

use arrow_buffer::NullBuffer;
use bellows_memory::meter;

/// The input rows that a window function adds to one state.
#[derive(Debug, Clone)]
pub struct Frame {
    pub rows: Range<usize>,
    /// Whether this frame extends the previous one. If so, its state starts as a copy of the
    /// previous state, and `rows` holds only the additional rows.
    pub continues: bool,
}

/// Which state each input row updates.
#[derive(Clone, Copy)]
pub enum Targets<'a> {
    /// There are this many rows, and they all update the first state.
    SingleGroup(usize),
    /// Each row updates the state of its group id.
    Groups(&'a [u32]),
    /// State `i` is updated with the rows of frame `i`.
    Frames(&'a [Frame]),
}

impl Targets<'_> {
    /// Calls `update(state, row)` for each input row that is not null. Each group has `stride`
    /// items in `states`, and `state` is the range `state_range` of the target group's items.
    #[inline]
    pub(crate) fn visit<T: Clone>(
        self,
        states: &mut [T],
        stride: usize,
        state_range: Range<usize>,
        nulls: Option<&NullBuffer>,
        mut update: impl FnMut(&mut [T], usize),
    ) {
        let items_of =
            |group: usize| group * stride + state_range.start..group * stride + state_range.end;
        match (self, nulls.filter(|nulls| nulls.null_count() > 0)) {
            (Self::SingleGroup(rows), None) => {
                let state = &mut states[items_of(0)];
                (0..rows).for_each(|row| update(state, row));
            }
            (Self::SingleGroup(_), Some(nulls)) => {
                let state = &mut states[items_of(0)];
                nulls.valid_indices().for_each(|row| update(state, row));
            }
            (Self::Groups(ids), None) => {
                for (row, &id) in ids.iter().enumerate() {
                    update(&mut states[items_of(id as usize)], row);
                }
            }
            (Self::Groups(ids), Some(nulls)) => {
                nulls
                    .valid_indices()
                    .for_each(|row| update(&mut states[items_of(ids[row] as usize)], row));
            }
            (Self::Frames(frames), nulls) => {
                for (group, frame) in frames.iter().enumerate() {
                    if frame.continues {
                        items_of(group)
                            .for_each(|item| states[item] = states[item - stride].clone());
                    }
                    let rows = frame.rows.clone();
                    for row in rows.filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row))) {
                        update(&mut states[items_of(group)], row);
                    }
                    // A state that owns heap memory can grow with its frame, so check that the
                    // thread is still within its memory allowance.
                    if std::mem::needs_drop::<T>() {
                        meter::check(0);
                    }
                }
            }
        }
    }
}
