//! The buffers of `percentile`, which counts each value, and of `percentile_approx`.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bellows_plan::Physical;
use bellows_vector::{build, values};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::Summarise;
use super::state::{COUNTED_BYTES, State};

/// Each value as its word in an `UnsafeRow`, with one NaN for all. The layout must fit a word.
pub(super) fn words(array: &ArrayRef, physical: Physical) -> Vec<u64> {
    fn each<T: bellows_vector::Native>(array: &ArrayRef, word: impl Fn(T) -> u64) -> Vec<u64> {
        values(array).iter().map(|&value| word(value)).collect()
    }
    match physical {
        Physical::I8 => each(array, |value: i8| (value as u8).into()),
        Physical::I16 => each(array, |value: i16| (value as u16).into()),
        Physical::I32 => each(array, |value: i32| (value as u32).into()),
        Physical::F32 => {
            each(array, |value: f32| if value.is_nan() { f32::NAN } else { value }.to_bits().into())
        }
        Physical::F64 => {
            each(array, |value: f64| if value.is_nan() { f64::NAN } else { value }.to_bits())
        }
        _ => each(array, |value: i64| value as u64),
    }
}

/// The buffer is a size and an `UnsafeRow` for each value and its count, and then a size of -1.
pub struct Counts {
    /// `None` when merging.
    pub input: Option<Physical>,
}

impl Summarise for Counts {
    type State = HashMap<u64, u64>;

    fn adder<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        let words = self.input.map(|physical| words(&args[0], physical));
        move |state, row| {
            let before = state.len();
            match &words {
                Some(words) => *state.entry(words[row]).or_default() += 1,
                None => args[0].as_binary_view().value(row).as_chunks::<28>().0.iter().for_each(
                    |entry| {
                        let [value, count] = [0, 1]
                            .map(|field| u64::from_le_bytes(entry[12..].as_chunks().0[field]));
                        *state.entry(value).or_default() += count;
                    },
                ),
            }
            COUNTED_BYTES * (state.len() - before)
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        vec![build(states.len(), None, |row, out| {
            for (&value, &count) in &states[row] {
                out.extend_from_slice(&24i32.to_be_bytes());
                [0, value, count]
                    .iter()
                    .for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
            }
            out.extend_from_slice(&(-1i32).to_be_bytes());
        })]
    }
}

/// Spark's sizes, which decide when a summary is thinned, and so what it answers.
const MAX_PENDING: usize = 50_000;
const THINNED_FROM: usize = 10_000;

/// The summary of Greenwald and Khanna (2001), of doubles.
pub struct Quantiles {
    pub error: f64,
    pub merge: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Sample {
    value: f64,
    /// How far its least rank is past that of the sample before, and its greatest rank past its least.
    gap: i64,
    doubt: i64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Digest {
    samples: Vec<Sample>,
    count: i64,
    pending: Vec<f64>,
}

impl Digest {
    fn doubt(&self, error: f64) -> i64 {
        (2.0 * error * self.count as f64).floor() as i64
    }

    fn absorb(&mut self, error: f64) {
        let mut pending = std::mem::take(&mut self.pending);
        pending.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = f64::NAN);
        pending.sort_unstable_by(f64::total_cmp);
        let mut old = std::mem::take(&mut self.samples).into_iter().peekable();
        for (index, &value) in pending.iter().enumerate() {
            self.samples.extend(std::iter::from_fn(|| old.next_if(|sample| sample.value <= value)));
            self.count += 1;
            let is_extreme =
                self.samples.is_empty() || (old.peek().is_none() && index + 1 == pending.len());
            self.samples.push(Sample {
                value,
                gap: 1,
                doubt: if is_extreme { 0 } else { self.doubt(error) },
            });
        }
        self.samples.extend(old);
    }

    /// From the top, folds each sample into the one above while the error allows. The least stays.
    fn thin(&mut self, error: f64) {
        let [least, inner @ .., greatest] = self.samples.as_slice() else { return };
        let (limit, mut kept) = (2.0 * error * self.count as f64, vec![*greatest]);
        for sample in inner.iter().rev() {
            match kept.last_mut() {
                Some(above) if ((sample.gap + above.gap + above.doubt) as f64) < limit => {
                    above.gap += sample.gap
                }
                _ => kept.push(*sample),
            }
        }
        kept.extend(Some(*least).filter(|least| least.value <= kept[kept.len() - 1].value));
        kept.reverse();
        self.samples = kept;
    }

    fn merge(&mut self, other: Self, error: f64) {
        if self.count == 0 || other.count == 0 {
            return *self = if self.count == 0 { other } else { std::mem::take(self) };
        }
        let (doubts, own) =
            ([self.doubt(error), other.doubt(error)], std::mem::take(&mut self.samples));
        let (sides, mut taken) = ([own, other.samples], [0, 0]);
        while taken[0] < sides[0].len() && taken[1] < sides[1].len() {
            let side = if sides[0][taken[0]].value < sides[1][taken[1]].value { 0 } else { 1 };
            let sample = sides[side][taken[side]];
            self.samples.push(Sample {
                doubt: sample.doubt + if taken[1 - side] > 0 { doubts[1 - side] } else { 0 },
                ..sample
            });
            taken[side] += 1;
        }
        (0..2).for_each(|side| self.samples.extend(&sides[side][taken[side]..]));
        self.count += other.count;
        self.thin(error);
    }

    fn read(bytes: &[u8]) -> Self {
        let word = |bytes: &[u8]| i64::from_be_bytes(bytes.as_chunks().0[0]);
        let sample = |bytes: &[u8; 24]| Sample {
            value: f64::from_bits(word(bytes) as u64),
            gap: word(&bytes[8..]),
            doubt: word(&bytes[16..]),
        };
        Self {
            count: word(&bytes[12..]),
            samples: bytes[24..].as_chunks().0.iter().map(sample).collect(),
            pending: Vec::new(),
        }
    }

    fn bytes(&self) -> usize {
        self.samples.capacity() * size_of::<Sample>() + self.pending.capacity() * 8
    }
}

impl State for (Digest, usize) {
    fn held_bytes(&self) -> usize {
        self.1
    }
}

impl Summarise for Quantiles {
    /// Also the most bytes that it has held.
    type State = (Digest, usize);

    fn adder<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        move |(digest, peak), row| {
            if self.merge {
                digest.merge(Digest::read(args[0].as_binary_view().value(row)), self.error);
            } else {
                digest.pending.push(values(&args[0])[row]);
            }
            if digest.pending.len() >= MAX_PENDING {
                digest.absorb(self.error);
                if digest.samples.len() >= THINNED_FROM {
                    digest.thin(self.error);
                }
            }
            let grown = digest.bytes().saturating_sub(*peak);
            *peak += grown;
            grown
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        vec![build(states.len(), None, |row, out| {
            let mut digest = states[row].0.clone();
            if !digest.pending.is_empty() {
                digest.absorb(self.error);
                digest.thin(self.error);
            }
            out.extend_from_slice(&(THINNED_FROM as i32).to_be_bytes());
            out.extend([self.error.to_be_bytes(), digest.count.to_be_bytes()].as_flattened());
            out.extend_from_slice(&(digest.samples.len() as i32).to_be_bytes());
            for sample in digest.samples {
                out.extend(
                    [
                        sample.value.to_be_bytes(),
                        sample.gap.to_be_bytes(),
                        sample.doubt.to_be_bytes(),
                    ]
                    .as_flattened(),
                );
            }
        })]
    }
}
