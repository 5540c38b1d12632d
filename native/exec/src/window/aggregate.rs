//! Computes an aggregate over the frames of some consecutive rows.

use std::ops::Range;

use arrow_array::ArrayRef;
use bellows_aggregate::{Frame, Targets};
use bellows_expr::Program;
use bellows_vector::gather;

use super::frames::{Rows, distinct_frames, spanning};
use super::functions::evaluate;
use crate::Result;
use crate::aggregate::Totals;
use crate::context::Context;

/// A frame and its saved state.
pub type LastFrame = (Range<usize>, Vec<u8>);

pub struct FrameAggregate {
    totals: Totals,
    /// That of the row before the next ones, whose frames may continue it.
    pub last: Option<LastFrame>,
}

impl FrameAggregate {
    pub fn new(totals: Totals) -> Self {
        Self { totals, last: None }
    }

    /// Each row's buffer and, if more rows follow, the last one's frame. It changes nothing that a
    /// later call reads, so it can be stopped and tried again on fewer rows.
    pub fn compute(
        &mut self,
        context: &Context,
        program: &Program,
        (starts, ends): (&[usize], &[usize]),
        source: &impl Rows,
        goes_on: bool,
    ) -> Result<(Vec<ArrayRef>, Option<LastFrame>)> {
        let totals = &mut Cleared(&mut self.totals);
        let mut last = self.last.as_ref().map(|(frame, _)| frame.clone());
        let (frames, of_rows) = distinct_frames(starts, ends, &mut last);
        let (initial, count) = (totals.0.initial(), frames.len());
        let mut states = initial.repeat(count);
        if let Some((_, saved)) = &self.last {
            totals.0.restore(0, &mut states[..initial.len()], saved);
        }
        let blocks = source.covering(spanning(frames.iter().map(|frame| frame.rows.clone())));
        for block in blocks {
            context.host.task.check_cancelled()?;
            let (first, block) = block?;
            let args = evaluate(program, &block, &totals.0.args())?;
            let targets = Targets::Frames(&clipped(&frames, first..first + block.rows));
            totals.0.update(context.operator, (&mut states, count), targets, &args)?;
        }
        let buffers = totals.0.buffers(&states, 0..count);
        let last = last.filter(|_| goes_on).map(|last| {
            let mut saved = Vec::new();
            totals.0.save(count - 1, &states[states.len() - initial.len()..], &mut saved);
            (last, saved)
        });
        Ok((buffers.iter().map(|buffer| gather(buffer, &of_rows)).collect(), last))
    }
}

/// Frees the states however the computation ends.
struct Cleared<'a>(&'a mut Totals);

impl Drop for Cleared<'_> {
    fn drop(&mut self) {
        self.0.clear();
    }
}

/// What each frame has of one block. A state is copied in the block where its own rows start.
fn clipped(frames: &[Frame], block: Range<usize>) -> Vec<Frame> {
    let within = |row: usize| row.clamp(block.start, block.end) - block.start;
    let clip = |Frame { rows, continues }: &Frame| Frame {
        rows: within(rows.start)..within(rows.end),
        continues: *continues && block.contains(&rows.start),
    };
    frames.iter().map(clip).collect()
}
