//! The states of `percentile`, which counts each distinct value, and of `percentile_approx`.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bellows_plan::PhysicalType;
use bellows_vector::{build, values};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::Summarise;
use super::state::{COUNT_ENTRY_BYTES, State};

/// Converts each value to the word that it has in an `UnsafeRow`, with all NaNs made equal. The
/// layout must be at most 64 bits wide.
pub(super) fn unsafe_row_words(array: &ArrayRef, physical: PhysicalType) -> Vec<u64> {
    fn map_words<T: bellows_vector::Native>(array: &ArrayRef, word: impl Fn(T) -> u64) -> Vec<u64> {
        values(array).iter().map(|&value| word(value)).collect()
    }
    match physical {
        PhysicalType::I8 => map_words(array, |value: i8| (value as u8).into()),
        PhysicalType::I16 => map_words(array, |value: i16| (value as u16).into()),
        PhysicalType::I32 => map_words(array, |value: i32| (value as u32).into()),
        PhysicalType::F32 => map_words(array, |value: f32| {
            if value.is_nan() { f32::NAN } else { value }.to_bits().into()
        }),
        PhysicalType::F64 => {
            map_words(array, |value: f64| if value.is_nan() { f64::NAN } else { value }.to_bits())
        }
        _ => map_words(array, |value: i64| value as u64),
    }
}

/// The exact `percentile`, whose state maps each distinct value to its count.
///
/// Spark's serialised buffer has a 28-byte entry per value: a four-byte size, then an `UnsafeRow`
/// of a null bitmap, the value and the count. A size of -1 ends the buffer.
pub struct ExactPercentile {
    /// The layout of the input values, or `None` when merging buffers.
    pub input: Option<PhysicalType>,
}

impl Summarise for ExactPercentile {
    type State = HashMap<u64, u64>;

    fn row_updater<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        let words = self.input.map(|physical| unsafe_row_words(&args[0], physical));
        move |state, row| {
            let before = state.len();
            match &words {
                Some(words) => *state.entry(words[row]).or_default() += 1,
                None => args[0].as_binary_view().value(row).as_chunks::<28>().0.iter().for_each(
                    |entry| {
                        // The fields start at byte 12, after the size and the null bitmap.
                        let [value, count] = [0, 1]
                            .map(|field| u64::from_le_bytes(entry[12..].as_chunks().0[field]));
                        *state.entry(value).or_default() += count;
                    },
                ),
            }
            COUNT_ENTRY_BYTES * (state.len() - before)
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        vec![build(states.len(), None, |row, out| {
            for (&value, &count) in &states[row] {
                // The row's size, and then its three words, starting with an empty null bitmap.
                out.extend_from_slice(&24i32.to_be_bytes());
                [0, value, count]
                    .iter()
                    .for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
            }
            out.extend_from_slice(&(-1i32).to_be_bytes());
        })]
    }
}

/// The number of values to buffer before inserting them into the samples. This limit and the next
/// must equal Spark's, because they decide when a digest is compressed, which affects the result.
const MAX_PENDING: usize = 50_000;
/// The number of samples at which a digest is compressed.
const COMPRESS_THRESHOLD: usize = 10_000;

/// `percentile_approx` of doubles, using the quantile summary of Greenwald and Khanna (2001).
pub struct ApproxPercentile {
    /// The relative error, which is `1 / accuracy`.
    pub error: f64,
    /// Whether the input is serialised digests instead of single values.
    pub merge: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Sample {
    value: f64,
    /// This sample's minimum rank minus the previous sample's minimum rank (`g` in the paper).
    gap: i64,
    /// This sample's maximum rank minus its minimum rank.
    delta: i64,
}

/// The quantile summary of one group.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Digest {
    /// Sorted by value.
    samples: Vec<Sample>,
    /// The number of values that `samples` summarises, which excludes `pending`.
    count: i64,
    /// Values that have not been inserted into `samples` yet.
    pending: Vec<f64>,
}

impl Digest {
    /// The largest uncertainty in rank that the relative error allows.
    fn max_delta(&self, error: f64) -> i64 {
        (2.0 * error * self.count as f64).floor() as i64
    }

    /// Sorts the pending values, and merges them into the samples.
    fn insert_pending(&mut self, error: f64) {
        let mut pending = std::mem::take(&mut self.pending);
        // `total_cmp` puts a NaN with its sign bit set first, but Spark sorts every NaN last.
        pending.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = f64::NAN);
        pending.sort_unstable_by(f64::total_cmp);
        let mut old = std::mem::take(&mut self.samples).into_iter().peekable();
        for (index, &value) in pending.iter().enumerate() {
            self.samples.extend(std::iter::from_fn(|| old.next_if(|sample| sample.value <= value)));
            self.count += 1;
            // The rank of a new minimum or maximum is known exactly.
            let is_extreme =
                self.samples.is_empty() || (old.peek().is_none() && index + 1 == pending.len());
            self.samples.push(Sample {
                value,
                gap: 1,
                delta: if is_extreme { 0 } else { self.max_delta(error) },
            });
        }
        self.samples.extend(old);
    }

    /// Working down from the largest sample, merges each sample into the one above it if the error
    /// bound allows. The smallest sample is never merged.
    fn compress(&mut self, error: f64) {
        let [least, inner @ .., greatest] = self.samples.as_slice() else { return };
        let (limit, mut compressed) = (2.0 * error * self.count as f64, vec![*greatest]);
        for sample in inner.iter().rev() {
            match compressed.last_mut() {
                Some(above) if ((sample.gap + above.gap + above.delta) as f64) < limit => {
                    above.gap += sample.gap
                }
                _ => compressed.push(*sample),
            }
        }
        compressed.extend(
            Some(*least).filter(|least| least.value <= compressed[compressed.len() - 1].value),
        );
        compressed.reverse();
        self.samples = compressed;
    }

    /// Merges another digest into this one, and compresses the result.
    fn merge(&mut self, other: Self, error: f64) {
        if self.count == 0 || other.count == 0 {
            return *self = if self.count == 0 { other } else { std::mem::take(self) };
        }
        let (max_deltas, samples_before) =
            ([self.max_delta(error), other.max_delta(error)], std::mem::take(&mut self.samples));
        let (sides, mut taken) = ([samples_before, other.samples], [0, 0]);
        while taken[0] < sides[0].len() && taken[1] < sides[1].len() {
            let side = if sides[0][taken[0]].value < sides[1][taken[1]].value { 0 } else { 1 };
            // Once a sample of the other side precedes this sample, this sample's rank also has the
            // other side's uncertainty.
            let sample = sides[side][taken[side]];
            self.samples.push(Sample {
                delta: sample.delta + if taken[1 - side] > 0 { max_deltas[1 - side] } else { 0 },
                ..sample
            });
            taken[side] += 1;
        }
        (0..2).for_each(|side| self.samples.extend(&sides[side][taken[side]..]));
        self.count += other.count;
        self.compress(error);
    }

    /// Parses Spark's serialised digest, which is big-endian. A 24-byte header holds the
    /// compression threshold, the relative error, the count and the number of samples. Each sample
    /// then takes 24 bytes.
    fn deserialise(bytes: &[u8]) -> Self {
        let word = |bytes: &[u8]| i64::from_be_bytes(bytes.as_chunks().0[0]);
        let sample = |bytes: &[u8; 24]| Sample {
            value: f64::from_bits(word(bytes) as u64),
            gap: word(&bytes[8..]),
            delta: word(&bytes[16..]),
        };
        Self {
            // The count follows the four-byte threshold and the eight-byte error.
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
    fn heap_bytes(&self) -> usize {
        let (_, peak_bytes) = self;
        *peak_bytes
    }
}

impl Summarise for ApproxPercentile {
    /// The digest, and the peak size of its heap memory.
    type State = (Digest, usize);

    fn row_updater<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        move |(digest, peak), row| {
            if self.merge {
                digest.merge(Digest::deserialise(args[0].as_binary_view().value(row)), self.error);
            } else {
                digest.pending.push(values(&args[0])[row]);
            }
            if digest.pending.len() >= MAX_PENDING {
                digest.insert_pending(self.error);
                if digest.samples.len() >= COMPRESS_THRESHOLD {
                    digest.compress(self.error);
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
                digest.insert_pending(self.error);
                digest.compress(self.error);
            }
            out.extend_from_slice(&(COMPRESS_THRESHOLD as i32).to_be_bytes());
            out.extend([self.error.to_be_bytes(), digest.count.to_be_bytes()].as_flattened());
            out.extend_from_slice(&(digest.samples.len() as i32).to_be_bytes());
            for sample in digest.samples {
                out.extend(
                    [
                        sample.value.to_be_bytes(),
                        sample.gap.to_be_bytes(),
                        sample.delta.to_be_bytes(),
                    ]
                    .as_flattened(),
                );
            }
        })]
    }
}
