//! Covariance, correlation, skewness and kurtosis, by the pairwise updates of Pébay (2008). A row is
//! merged as a summary of one value.

use arrow_array::ArrayRef;
use bellows_vector::{primitive, values};

use super::Summarise;
use crate::merge::{Means, Merge};

fn columns<const N: usize>(states: &[[f64; N]], count: usize) -> Vec<ArrayRef> {
    (0..count)
        .map(|index| primitive(states.iter().map(|state| state[index]).collect::<Vec<_>>(), None))
        .collect()
}

/// A buffer's columns or, as a count of one followed by them, a row's values.
fn reader<const N: usize>(args: &[ArrayRef], merge: bool) -> impl Fn(usize) -> [f64; N] {
    let columns: Vec<&[f64]> = args.iter().map(|arg| values(arg)).collect();
    move |row| {
        let mut state = [0.0; N];
        state[0] = 1.0;
        state[usize::from(!merge)..]
            .iter_mut()
            .zip(&columns)
            .for_each(|(own, column)| *own = column[row]);
        state
    }
}

/// The count, both means and the co-moment, and with six columns each variable's second moment.
pub struct CoMoments {
    pub columns: usize,
    pub merge: Option<Merge>,
}

impl Summarise for CoMoments {
    type State = [f64; 6];

    fn adder<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        let read = reader(args, self.merge.is_some());
        move |state, row| {
            let ([n, x, y, xy, xx, yy], [m, other_x, other_y, other_xy, other_xx, other_yy]) =
                (*state, read(row));
            let Means { mean: x, delta: dx, step: step_x } =
                Means::of(self.merge, (n, x), (m, other_x));
            let Means { mean: y, delta: dy, step: step_y } =
                Means::of(self.merge, (n, y), (m, other_y));
            // Equal on paper. Spark rounds a row's products the first way, and a buffer's the second.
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
        columns(states, self.columns)
    }
}

/// The count, the mean, and the central moments up to the third or the fourth.
pub struct HigherMoments {
    pub columns: usize,
    pub merge: Option<Merge>,
}

impl Summarise for HigherMoments {
    type State = [f64; 5];

    fn adder<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        let read = reader(args, self.merge.is_some());
        move |state, row| {
            let ([n, mean, a2, a3, a4], [m, other, b2, b3, b4]) = (*state, read(row));
            let Means { mean, delta: d, step: s } = Means::of(self.merge, (n, mean), (m, other));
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
        columns(states, self.columns)
    }
}
