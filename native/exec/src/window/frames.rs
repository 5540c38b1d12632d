//! Where each row's partition, peers and frame begin and end.

use std::cmp::Ordering;
use std::ops::Range;

use arrow_array::ArrayRef;
use bellows_aggregate::Frame;
use bellows_plan::FrameBound;
use bellows_vector::Batch;

use crate::Result;

/// A row's place.
#[derive(Clone)]
pub struct Place {
    pub row: usize,
    pub partition: Range<usize>,
    pub peers: Range<usize>,
    /// How many sets of peers come before the row's in its partition.
    pub peers_before: usize,
}

/// The partitions that a batch's rows are in.
pub trait Surroundings {
    /// Of each of the batch's rows.
    fn places(&self) -> impl Iterator<Item = Place>;

    /// For each row, the edge of a function's frame that a value of the only order key gives. As in
    /// Spark, it only moves forwards.
    fn search(&mut self, function: usize, values: &ArrayRef, is_end: bool) -> Result<Vec<usize>>;

    fn rows(&self) -> &impl Rows;
}

/// The rows that frames are of.
pub trait Rows {
    /// Consecutive batches that hold these rows, each with the number of its first.
    fn covering(&self, rows: Range<usize>) -> impl Iterator<Item = Result<(usize, Batch)>>;

    /// Whether the current batch's last partition has more rows.
    fn goes_on(&self) -> bool;
}

/// The least range that holds all their rows.
pub fn spanning(ranges: impl Iterator<Item = Range<usize>>) -> Range<usize> {
    let both = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
    ranges.filter(|range| !range.is_empty()).reduce(both).unwrap_or_default()
}

/// The first row of a frame or, if `is_end`, the one after its last.
pub fn fixed_edge(
    Place { row, partition, peers, .. }: Place,
    bound: FrameBound,
    is_end: bool,
) -> usize {
    let of = |range: Range<usize>| if is_end { range.end } else { range.start };
    match bound {
        FrameBound::Peers => of(peers),
        FrameBound::Rows(offset) => {
            let edge = (row + usize::from(is_end)).saturating_add_signed(offset as isize);
            edge.clamp(partition.start, partition.end)
        }
        _ => of(partition),
    }
}

/// Whether a row that compares so with a bound lies before the edge.
pub fn is_before(order: Ordering, is_end: bool) -> bool {
    order.is_lt() || (is_end && order.is_eq())
}

/// The distinct frames, of which one that only grows continues the one before, and each row's.
/// `last` is the frame of the row before these, which comes first with no rows left to add.
pub fn distinct_frames(
    starts: &[usize],
    ends: &[usize],
    last: &mut Option<Range<usize>>,
) -> (Vec<Frame>, Vec<u32>) {
    let mut frames =
        Vec::from_iter(last.is_some().then_some(Frame { rows: 0..0, continues: false }));
    let of_rows = starts.iter().zip(ends).map(|(&start, &end)| {
        let rows = start..end.max(start);
        match last.replace(rows.clone()) {
            Some(last) if last == rows => {}
            Some(last) if last.start == start && last.end < end => {
                frames.push(Frame { rows: last.end..end, continues: true })
            }
            _ => frames.push(Frame { rows, continues: false }),
        }
        frames.len() as u32 - 1
    });
    let of_rows = of_rows.collect();
    (frames, of_rows)
}
