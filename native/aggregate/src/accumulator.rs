//! The running totals that aggregate functions are made of. Each skips null input.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_expr::SqlOrd;
use bellows_plan::{DataType, Physical};
use bellows_vector::{Native, collect_array, match_native, values};

use crate::Targets;

use crate::merge::{Means, Merge};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Count,
    /// Wraps, unless `checked`.
    SumLong {
        checked: bool,
    },
    SumDouble,
    /// A 128-bit sum of so few digits that it can only be too large in the end.
    SumWide,
    /// A 128-bit sum, and a word that is not zero while it has wrapped.
    SumGuarded(Excess),
    /// Of integers that fit a word, or of floating-point numbers, held as doubles.
    Min,
    Max,
    /// The count, the mean and the sum of squared distances from it, from values or from other moments.
    Moments {
        merge: Option<Merge>,
    },
}

/// What becomes of a total that is too large for its type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Excess {
    /// It is null from then on, as in the rows of Spark's hash map.
    Lost,
    /// It is null unless later input brings it back.
    Null,
    /// It is yielded if it fits 128 bits, and is otherwise null.
    Kept,
    /// It is yielded, or else the greatest value of 128 bits, for a check to raise on.
    Saturated,
}

/// A checked sum's total, and the input that it could not take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Overflow {
    pub total: i64,
    pub input: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Accumulator {
    pub kind: Kind,
    pub input: Physical,
    /// The type of each column that it yields.
    pub result: DataType,
    /// Where its state starts in a row.
    pub word: usize,
}

impl Accumulator {
    /// The state before any input.
    pub fn initial(&self) -> Vec<u64> {
        match (self.kind, self.result.is_floating()) {
            (Kind::Min, false) => vec![i64::MAX as u64],
            (Kind::Max, false) => vec![i64::MIN as u64],
            (Kind::Min, true) => vec![f64::NAN.to_bits()],
            (Kind::Max, true) => vec![f64::NEG_INFINITY.to_bits()],
            _ => vec![0; self.words()],
        }
    }

    pub fn words(&self) -> usize {
        match self.kind {
            Kind::SumWide => 2,
            Kind::SumGuarded(_) | Kind::Moments { .. } => 3,
            _ => 1,
        }
    }

    /// How many columns [`Self::finish`] yields.
    pub fn columns(&self) -> usize {
        if matches!(self.kind, Kind::Moments { .. }) { 3 } else { 1 }
    }

    /// Adds the rows of `args` to the states in `rows`, which are `stride` words each.
    pub fn update(
        &self,
        rows: &mut [u64],
        stride: usize,
        targets: Targets,
        args: &[ArrayRef],
    ) -> Result<(), Overflow> {
        let array = &args[0];
        let update = Update { rows, stride, targets, array, word: self.word };
        match (self.kind, self.input) {
            (Kind::Count, _) => update.rows(|[count], _| *count += 1),
            (Kind::SumLong { checked }, _) => {
                let mut overflow = None;
                update.integers(self.input, |[total], input| {
                    let (sum, wrapped) = (*total as i64).overflowing_add(input as i64);
                    if wrapped && checked {
                        overflow
                            .get_or_insert(Overflow { total: *total as i64, input: input as i64 });
                    }
                    *total = sum as u64;
                });
                return overflow.map_or(Ok(()), Err);
            }
            (Kind::SumDouble, _) => {
                update.doubles(self.input, |[sum], input| {
                    *sum = (f64::from_bits(*sum) + input).to_bits()
                });
            }
            (Kind::SumWide, _) => update.integers(self.input, |[low, high], input| {
                [*low, *high] = split(join(*low, *high).wrapping_add(input));
            }),
            (Kind::SumGuarded(excess), _) => {
                let (min, max) = self.result.integer_range().unwrap_or_default();
                update.integers(self.input, |[low, high, carry], input| {
                    let (sum, wrapped) = join(*low, *high).overflowing_add(input);
                    [*low, *high] = split(sum);
                    if excess == Excess::Lost {
                        *carry |= u64::from(wrapped || sum < min || sum > max);
                    } else if wrapped {
                        *carry = carry.wrapping_add(input.signum() as u64);
                    }
                });
            }
            (Kind::Min | Kind::Max, Physical::F32 | Physical::F64) => {
                update.doubles(self.input, |[best], input| {
                    let held = f64::from_bits(*best);
                    if if self.kind == Kind::Min { input.sql_lt(held) } else { held.sql_lt(input) }
                    {
                        *best = input.to_bits();
                    }
                });
            }
            (Kind::Min, _) => update.integers(self.input, |[best], input| {
                *best = (*best as i64).min(input as i64) as u64;
            }),
            (Kind::Max, _) => update.integers(self.input, |[best], input| {
                *best = (*best as i64).max(input as i64) as u64;
            }),
            // The steps are in Spark's order, so that the roundings are Spark's too.
            (Kind::Moments { merge: None }, _) => update.doubles(self.input, |state, input| {
                let [n, mean, m2] = state.map(f64::from_bits);
                let delta = input - mean;
                let step = delta / (n + 1.0);
                *state = [n + 1.0, mean + step, m2 + delta * (delta - step)].map(f64::to_bits);
            }),
            (Kind::Moments { merge }, _) => {
                let theirs = [0, 1, 2].map(|arg| values::<f64>(&args[arg]));
                update.rows(|state, row| {
                    let [n, mean, m2] = state.map(f64::from_bits);
                    let [other_n, other_mean, other_m2] = theirs.map(|column| column[row]);
                    let Means { mean, delta, step } =
                        Means::of(merge, (n, mean), (other_n, other_mean));
                    let m2 = m2 + other_m2 + delta * step * n * other_n;
                    *state = [n + other_n, mean, m2].map(f64::to_bits);
                });
            }
        }
        Ok(())
    }

    /// Its columns for the states in `rows`.
    pub fn finish(&self, rows: &[u64], stride: usize) -> Vec<ArrayRef> {
        let states = || rows.chunks_exact(stride).map(|row| &row[self.word..]);
        let column = |word: usize| match (self.kind, self.result.physical()) {
            (Kind::SumWide | Kind::SumGuarded(_), physical) => {
                let (min, max) = self.result.integer_range().unwrap_or_default();
                let total = |state: &[u64]| match (self.kind, join(state[0], state[1])) {
                    (Kind::SumGuarded(excess), _) if state[2] != 0 => {
                        (excess == Excess::Saturated).then_some(i128::MAX)
                    }
                    (Kind::SumGuarded(Excess::Kept | Excess::Saturated), total) => Some(total),
                    (_, total) => (min..=max).contains(&total).then_some(total),
                };
                let totals = || states().map(|state| total(state).unwrap_or(0));
                let nulls: NullBuffer = states().map(|state| total(state).is_some()).collect();
                let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
                match physical {
                    Physical::I64 => collect_array(totals().map(|total| total as i64), nulls),
                    _ => collect_array(totals(), nulls),
                }
            }
            (_, Physical::F32) => {
                collect_array(states().map(|state| f64::from_bits(state[0]) as f32), None)
            }
            (_, Physical::F64) => {
                collect_array(states().map(|state| f64::from_bits(state[word])), None)
            }
            (_, physical) => {
                match_native!(physical, T => collect_array(states().map(|state| state[0] as i64 as T), None),
                    _ => unreachable!("other layouts are held outside the rows"))
            }
        };
        (0..self.columns()).map(column).collect()
    }
}

fn join(low: u64, high: u64) -> i128 {
    i128::from(high as i64) << 64 | i128::from(low)
}

fn split(value: i128) -> [u64; 2] {
    [value as u64, (value >> 64) as u64]
}

/// One accumulator's pass over one array.
struct Update<'a> {
    rows: &'a mut [u64],
    stride: usize,
    targets: Targets<'a>,
    array: &'a ArrayRef,
    word: usize,
}

impl Update<'_> {
    fn rows<const N: usize>(self, mut f: impl FnMut(&mut [u64; N], usize)) {
        let own = self.word..self.word + N;
        self.targets.visit(self.rows, self.stride, own, self.array.nulls(), |state, row| {
            f(state.try_into().expect("the range has N words"), row);
        });
    }

    fn values<T: Native, const N: usize>(self, mut f: impl FnMut(&mut [u64; N], T)) {
        let values = values::<T>(self.array);
        self.rows(|state, row| f(state, values[row]));
    }

    fn integers<const N: usize>(self, input: Physical, mut f: impl FnMut(&mut [u64; N], i128)) {
        match input {
            Physical::I8 => self.values(|state, value: i8| f(state, value.into())),
            Physical::I16 => self.values(|state, value: i16| f(state, value.into())),
            Physical::I32 => self.values(|state, value: i32| f(state, value.into())),
            Physical::I64 => self.values(|state, value: i64| f(state, value.into())),
            _ => self.values(f),
        }
    }

    fn doubles<const N: usize>(self, input: Physical, mut f: impl FnMut(&mut [u64; N], f64)) {
        match input {
            Physical::F32 => self.values(|state, value: f32| f(state, value.into())),
            _ => self.values(f),
        }
    }
}
