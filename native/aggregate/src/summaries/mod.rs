//! Aggregate states that fit no fixed number of words, and so lie outside the table's rows.

mod collect;
mod held;
mod moments;
mod packed;
mod percentile;
mod sketches;
mod state;

use std::ops::Range;

use arrow_array::{Array, ArrayRef};

pub use self::collect::{CollectList, CollectSet};
pub use self::held::{Best, Bits, Edge};
pub use self::moments::{CoMoments, HigherMoments};
pub use self::percentile::{Counts, Quantiles};
pub use self::sketches::{Bloom, HyperLogLog};
use self::state::State;
use crate::Targets;

/// One function, which skips the rows on which its last argument is null.
pub trait Summarise: Send + 'static {
    type State: State;

    /// What adds a row of `args` to a state, and says by about how many bytes that has grown.
    fn adder<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a;

    /// The columns of Spark's buffer.
    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef>;
}

/// A function with its states for all groups.
pub trait Summaries: Send {
    fn update(&mut self, groups: usize, targets: Targets, args: &[ArrayRef]);
    fn buffers(&mut self, groups: Range<usize>) -> Vec<ArrayRef>;
    /// The memory that it would hold with this many groups.
    fn bytes(&self, groups: usize) -> usize;
    fn clear(&mut self);
    /// Appends a group's state.
    fn save(&self, group: usize, out: &mut Vec<u8>);
    /// Gives a new group the state at the start of `saved`, and returns what follows that.
    fn restore<'a>(&mut self, group: usize, saved: &'a [u8]) -> &'a [u8];
}

pub fn summaries(function: impl Summarise) -> Box<dyn Summaries> {
    Box::new(States { function, states: Vec::new(), grown: 0 })
}

struct States<F: Summarise> {
    function: F,
    states: Vec<F::State>,
    grown: usize,
}

impl<F: Summarise> Summaries for States<F> {
    fn update(&mut self, groups: usize, targets: Targets, args: &[ArrayRef]) {
        self.states.resize_with(groups, Default::default);
        let (mut add, nulls) = (self.function.adder(args), args[args.len() - 1].nulls());
        targets.visit(&mut self.states, 1, 0..1, nulls, |state, row| {
            self.grown += add(&mut state[0], row)
        });
    }

    fn buffers(&mut self, groups: Range<usize>) -> Vec<ArrayRef> {
        self.states.resize_with(self.states.len().max(groups.end), Default::default);
        self.function.buffers(&self.states[groups])
    }

    fn bytes(&self, groups: usize) -> usize {
        2 * groups * size_of::<F::State>() + self.grown
    }

    fn clear(&mut self) {
        (self.states, self.grown) = (Vec::new(), 0);
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        postcard::to_io(self.states.get(group).unwrap_or(&Default::default()), out)
            .expect("a vector takes any bytes");
    }

    fn restore<'a>(&mut self, group: usize, saved: &'a [u8]) -> &'a [u8] {
        let (state, rest): (F::State, _) =
            postcard::take_from_bytes(saved).expect("`save` wrote these bytes");
        self.states.resize_with(self.states.len().max(group + 1), Default::default);
        self.grown += state.held_bytes();
        self.states[group] = state;
        rest
    }
}
