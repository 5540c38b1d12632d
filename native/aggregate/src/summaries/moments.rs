//! Covariance, correlation, skewness and kurtosis, computed with the pairwise update formulas of
//! Pébay (2008). A single input row is merged as a state with a count of one.

use arrow_array::ArrayRef;
use bellows_vector::{primitive, values};

use super::Summarise;
use crate::merge::{Merge, MergedMean};

/// Converts the first `count` entries of each state to columns.
fn buffer_columns<const N: usize>(states: &[[f64; N]], count: usize) -> Vec<ArrayRef> {
    (0..count)
        .map(|index| primitive(states.iter().map(|state| state[index]).collect::<Vec<_>>(), None))
        .collect()
}

/// Returns a function that reads an input row as a state. When merging, the arguments are the
/// state's columns. Otherwise the state has a count of one, the row's values as its means, and zero
/// moments.
fn state_reader<const N: usize>(args: &[ArrayRef], merge: bool) -> impl Fn(usize) -> [f64; N] {
    let columns: Vec<&[f64]> = args.iter().map(|arg| values(arg)).collect();
    move |row| {
        let mut state = [0.0; N];
        state[0] = 1.0;
        // Entry 0 is the count, which the arguments include only when merging.
        state[usize::from(!merge)..]
            .iter_mut()
            .zip(&columns)
            .for_each(|(entry, column)| *entry = column[row]);
        state
    }
}

/// The state of covariance and correlation: the count, the two means and the co-moment, followed by
/// the second moment of each variable.
pub struct CoMoments {
    /// The number of buffer columns: four for covariance, or six for correlation.
    pub columns: usize,
    pub merge: Option<Merge>,
}

impl Summarise for CoMoments {
    type State = [f64; 6];

    fn row_updater<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        let read = state_reader(args, self.merge.is_some());
        move |state, row| {
            // `n` and `m` are the current and the incoming count. `x` and `y` are the means, `xy`
            // is the co-moment, and `xx` and `yy` are the second moments.
            let ([n, x, y, xy, xx, yy], [m, other_x, other_y, other_xy, other_xx, other_yy]) =
                (*state, read(row));
            let MergedMean { mean: x, delta: dx, step: step_x } =
                MergedMean::combine(self.merge, (n, x), (m, other_x));
            let MergedMean { mean: y, delta: dy, step: step_y } =
                MergedMean::combine(self.merge, (n, y), (m, other_y));
            // The two formulas are mathematically equal, but round differently. Spark uses the
            // first to add a row, and the second to merge a buffer.
            let [new_xy, new_xx, new_yy] = match self.merge.is_some() {
                false => [dx * (other_y - y), dx * (other_x - x), dy * (other_y - y)],
                true => [dx * step_y, dx * step_x, dy * step_y].map(|product| product * n * m),
            };
            *state = [
                n + m,
                x,
                y,
                xy + other_xy + new_xy,
                xx + other_xx + new_xx,
                yy + other_yy + new_yy,
            ];
            0
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        buffer_columns(states, self.columns)
    }
}

/// The state of skewness and kurtosis: the count, the mean, and the second to fourth central
/// moments.
pub struct HigherMoments {
    /// The number of buffer columns: four for skewness, or five for kurtosis.
    pub columns: usize,
    pub merge: Option<Merge>,
}

impl Summarise for HigherMoments {
    type State = [f64; 5];

    fn row_updater<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        let read = state_reader(args, self.merge.is_some());
        move |state, row| {
            // `a2` to `a4` are the current moments, `b2` to `b4` the incoming ones, and `c2` to
            // `c4` the merged ones. `n` and `m` are the current and the incoming count.
            let ([n, mean, a2, a3, a4], [m, other_mean, b2, b3, b4]) = (*state, read(row));
            let MergedMean { mean, delta: d, step: s } =
                MergedMean::combine(self.merge, (n, mean), (m, other_mean));
            let [c2, c3, c4] = if self.merge.is_some() {
                [
                    a2 + b2 + d * s * n * m,
                    a3 + b3 + s * s * d * n * m * (n - m) + 3.0 * s * (n * b2 - m * a2),
                    a4 + b4
                        + s * s * s * d * n * m * (n * n - n * m + m * m)
                        + 6.0 * s * s * (n * n * b2 + m * m * a2)
                        + 4.0 * s * (n * b3 - m * a3),
                ]
            } else {
                let c2 = a2 + d * (d - s);
                let c3 = a3 - 3.0 * s * c2 + d * (d * d - s * s);
                [c2, c3, a4 - 4.0 * s * c3 - 6.0 * (s * s) * c2 + d * (d * (d * d) - s * (s * s))]
            };
            *state = [n + m, mean, c2, c3, c4];
            0
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        buffer_columns(states, self.columns)
    }
}
