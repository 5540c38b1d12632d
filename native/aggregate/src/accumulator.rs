//! Accumulators: the counts, sums, minimums, maximums and moments from which aggregate functions
//! are built. Every accumulator skips null input.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use bellows_expr::SqlOrd;
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::{Native, collect_array, match_native, values};

use crate::Targets;

use crate::merge::{Merge, MergedMean};

/// What an accumulator computes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Count,
    /// A 64-bit sum. On overflow it reports an [`Overflow`] if `checked`, and otherwise wraps.
    SumLong {
        checked: bool,
    },
    SumDouble,
    /// A 128-bit sum whose inputs have so few digits that it needs no overflow check while it runs.
    /// Only the final total is checked against the result type.
    SumWide,
    /// A 128-bit sum with a third word that tracks overflow, and is not zero while the sum is
    /// invalid. With [`OverflowPolicy::StickyNull`] the third word is a flag that stays set.
    /// Otherwise it is the net number of times that the sum has wrapped.
    SumGuarded(OverflowPolicy),
    /// `Min` and `Max` take integers of up to 64 bits, or floating-point numbers, which they store
    /// as doubles.
    Min,
    Max,
    /// The count, the mean, and the sum of squared differences from the mean (Spark's `m2`). The
    /// input is single values if `merge` is `None`, and otherwise these three columns.
    Moments {
        merge: Option<Merge>,
    },
}

/// What happens to a 128-bit sum that is too large for its result type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OverflowPolicy {
    /// The sum stays null from the first overflow on, as it does in the rows of Spark's hash map.
    StickyNull,
    /// The sum is null, unless later input brings it back into range.
    Null,
    /// The sum is output as it is if it fits in 128 bits, and is otherwise null.
    KeepValue,
    /// The sum is output as it is if it fits in 128 bits, and is otherwise `i128::MAX`, so that a
    /// later overflow check throws.
    Saturated,
}

/// A checked sum overflowed when `input` was added to `total`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Overflow {
    pub total: i64,
    pub input: i64,
}

/// Describes one state in a hash table row. The state itself is stored in the row.
#[derive(Debug, Clone, PartialEq)]
pub struct Accumulator {
    pub kind: Kind,
    pub input: PhysicalType,
    /// The type of the output column, or of each column if there are several.
    pub result: DataType,
    /// The offset of the state in a table row, in words.
    pub word: usize,
}

impl Accumulator {
    /// The state before any input. A floating-point minimum starts at NaN, which Spark orders above
    /// every other value.
    pub fn initial(&self) -> Vec<u64> {
        match (self.kind, self.result.is_floating()) {
            (Kind::Min, false) => vec![i64::MAX as u64],
            (Kind::Max, false) => vec![i64::MIN as u64],
            (Kind::Min, true) => vec![f64::NAN.to_bits()],
            (Kind::Max, true) => vec![f64::NEG_INFINITY.to_bits()],
            _ => vec![0; self.words()],
        }
    }

    /// The size of the state in words.
    pub fn words(&self) -> usize {
        match self.kind {
            Kind::SumWide => 2,
            Kind::SumGuarded(_) | Kind::Moments { .. } => 3,
            _ => 1,
        }
    }

    /// The number of columns that [`Self::finish`] returns.
    pub fn columns(&self) -> usize {
        if matches!(self.kind, Kind::Moments { .. }) { 3 } else { 1 }
    }

    /// Adds the input rows in `args` to the states that `targets` selects. `rows` holds the table
    /// rows, of `stride` words each.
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
            (Kind::Count, _) => update.for_each_row(|[count], _| *count += 1),
            (Kind::SumLong { checked }, _) => {
                let mut overflow = None;
                update.for_each_integer(self.input, |[total], input| {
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
                update.for_each_double(self.input, |[sum], input| {
                    *sum = (f64::from_bits(*sum) + input).to_bits()
                });
            }
            (Kind::SumWide, _) => update.for_each_integer(self.input, |[low, high], input| {
                [*low, *high] = split_words(join_words(*low, *high).wrapping_add(input));
            }),
            (Kind::SumGuarded(policy), _) => {
                let (min, max) = self.result.integer_range().unwrap_or_default();
                update.for_each_integer(self.input, |[low, high, carry], input| {
                    let (sum, wrapped) = join_words(*low, *high).overflowing_add(input);
                    [*low, *high] = split_words(sum);
                    if policy == OverflowPolicy::StickyNull {
                        *carry |= u64::from(wrapped || sum < min || sum > max);
                    } else if wrapped {
                        *carry = carry.wrapping_add(input.signum() as u64);
                    }
                });
            }
            (Kind::Min | Kind::Max, PhysicalType::F32 | PhysicalType::F64) => {
                update.for_each_double(self.input, |[best], input| {
                    let current = f64::from_bits(*best);
                    let is_better = if self.kind == Kind::Min {
                        input.sql_lt(current)
                    } else {
                        current.sql_lt(input)
                    };
                    if is_better {
                        *best = input.to_bits();
                    }
                });
            }
            (Kind::Min, _) => update.for_each_integer(self.input, |[best], input| {
                *best = (*best as i64).min(input as i64) as u64;
            }),
            (Kind::Max, _) => update.for_each_integer(self.input, |[best], input| {
                *best = (*best as i64).max(input as i64) as u64;
            }),
            // These operations are in the same order as Spark's, so that they round the same way.
            (Kind::Moments { merge: None }, _) => {
                update.for_each_double(self.input, |state, input| {
                    let [n, mean, m2] = state.map(f64::from_bits);
                    let delta = input - mean;
                    let step = delta / (n + 1.0);
                    *state = [n + 1.0, mean + step, m2 + delta * (delta - step)].map(f64::to_bits);
                })
            }
            (Kind::Moments { merge }, _) => {
                let incoming = [0, 1, 2].map(|arg| values::<f64>(&args[arg]));
                update.for_each_row(|state, row| {
                    let [n, mean, m2] = state.map(f64::from_bits);
                    let [other_n, other_mean, other_m2] = incoming.map(|column| column[row]);
                    let MergedMean { mean, delta, step } =
                        MergedMean::combine(merge, (n, mean), (other_n, other_mean));
                    let m2 = m2 + other_m2 + delta * step * n * other_n;
                    *state = [n + other_n, mean, m2].map(f64::to_bits);
                });
            }
        }
        Ok(())
    }

    /// Converts the states in `rows`, which are table rows of `stride` words, to output columns.
    pub fn finish(&self, rows: &[u64], stride: usize) -> Vec<ArrayRef> {
        let states = || rows.chunks_exact(stride).map(|row| &row[self.word..]);
        let column = |word: usize| match (self.kind, self.result.physical()) {
            (Kind::SumWide | Kind::SumGuarded(_), physical) => {
                let (min, max) = self.result.integer_range().unwrap_or_default();
                // Words 0 and 1 hold the sum. Word 2 of a guarded sum tracks overflow.
                let total = |state: &[u64]| match (self.kind, join_words(state[0], state[1])) {
                    (Kind::SumGuarded(policy), _) if state[2] != 0 => {
                        (policy == OverflowPolicy::Saturated).then_some(i128::MAX)
                    }
                    (
                        Kind::SumGuarded(OverflowPolicy::KeepValue | OverflowPolicy::Saturated),
                        total,
                    ) => Some(total),
                    (_, total) => (min..=max).contains(&total).then_some(total),
                };
                let totals = || states().map(|state| total(state).unwrap_or(0));
                let nulls: NullBuffer = states().map(|state| total(state).is_some()).collect();
                let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
                match physical {
                    PhysicalType::I64 => collect_array(totals().map(|total| total as i64), nulls),
                    _ => collect_array(totals(), nulls),
                }
            }
            (_, PhysicalType::F32) => {
                collect_array(states().map(|state| f64::from_bits(state[0]) as f32), None)
            }
            (_, PhysicalType::F64) => {
                collect_array(states().map(|state| f64::from_bits(state[word])), None)
            }
            (_, physical) => {
                match_native!(physical, T => collect_array(states().map(|state| state[0] as i64 as T), None),
                    _ => unreachable!("an `Accumulator` has a numeric result"))
            }
        };
        (0..self.columns()).map(column).collect()
    }
}

fn join_words(low: u64, high: u64) -> i128 {
    i128::from(high as i64) << 64 | i128::from(low)
}

fn split_words(value: i128) -> [u64; 2] {
    [value as u64, (value >> 64) as u64]
}

/// The arguments of one accumulator's pass over one input array.
struct Update<'a> {
    rows: &'a mut [u64],
    stride: usize,
    targets: Targets<'a>,
    array: &'a ArrayRef,
    word: usize,
}

impl Update<'_> {
    /// Calls `f(state, row)` for each input row that is not null. The state has `N` words.
    fn for_each_row<const N: usize>(self, mut f: impl FnMut(&mut [u64; N], usize)) {
        let state_words = self.word..self.word + N;
        self.targets.visit(
            self.rows,
            self.stride,
            state_words,
            self.array.nulls(),
            |state, row| {
                f(state.try_into().expect("the range has N words"), row);
            },
        );
    }

    fn for_each_value<T: Native, const N: usize>(self, mut f: impl FnMut(&mut [u64; N], T)) {
        let values = values::<T>(self.array);
        self.for_each_row(|state, row| f(state, values[row]));
    }

    fn for_each_integer<const N: usize>(
        self,
        input: PhysicalType,
        mut f: impl FnMut(&mut [u64; N], i128),
    ) {
        match input {
            PhysicalType::I8 => self.for_each_value(|state, value: i8| f(state, value.into())),
            PhysicalType::I16 => self.for_each_value(|state, value: i16| f(state, value.into())),
            PhysicalType::I32 => self.for_each_value(|state, value: i32| f(state, value.into())),
            PhysicalType::I64 => self.for_each_value(|state, value: i64| f(state, value.into())),
            _ => self.for_each_value(f),
        }
    }

    fn for_each_double<const N: usize>(
        self,
        input: PhysicalType,
        mut f: impl FnMut(&mut [u64; N], f64),
    ) {
        match input {
            PhysicalType::F32 => self.for_each_value(|state, value: f32| f(state, value.into())),
            _ => self.for_each_value(f),
        }
    }
}
