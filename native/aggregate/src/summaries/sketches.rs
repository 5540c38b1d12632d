//! The states of `approx_count_distinct`, and of the Bloom filters that Spark builds from one side
//! of a join to filter the other.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bellows_expr::{BloomShape, xxhash64_column};
use bellows_plan::DataType;
use bellows_vector::{build, primitive, values};

use super::Summarise;

/// Spark's aggregation buffer packs ten six-bit registers into each 64-bit word.
const REGISTERS_PER_WORD: usize = 10;

/// `approx_count_distinct`, with the registers of Spark's `HyperLogLogPlusPlus`.
pub struct HyperLogLog {
    /// The number of leading hash bits that select a register.
    precision: u32,
    /// The type of the input values, or `None` when merging buffers.
    input: Option<DataType>,
}

impl HyperLogLog {
    /// Infers the precision from the number of words in Spark's buffer. Returns `None` if no
    /// precision from 4 to 16 gives that number.
    pub fn new(words: usize, input: Option<DataType>) -> Option<Self> {
        let precision =
            (4..=16).find(|precision| (1 << precision) / REGISTERS_PER_WORD + 1 == words)?;
        Some(Self { precision, input })
    }

    fn words(&self) -> usize {
        (1 << self.precision) / REGISTERS_PER_WORD + 1
    }
}

impl Summarise for HyperLogLog {
    /// One byte per register. Empty before the first row.
    type State = Vec<u8>;

    fn row_updater<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        // 42 is the seed that Spark uses.
        let mut hashes = vec![42; args[0].len()];
        self.input.iter().for_each(|input| xxhash64_column(&args[0], input, &mut hashes));
        let words: Vec<&[i64]> =
            args.iter().filter(|_| self.input.is_none()).map(|arg| values(arg)).collect();
        move |state, row| {
            let before = state.len();
            state.resize(self.words() * REGISTERS_PER_WORD, 0);
            if self.input.is_some() {
                let hash = hashes[row] as u64;
                let register = &mut state[(hash >> (64 - self.precision)) as usize];
                // Record the position of the first set bit after the bits that chose the register.
                // The extra set bit bounds that position if all the remaining bits are zero.
                *register = (*register).max(
                    (hash << self.precision | 1 << (self.precision - 1)).leading_zeros() as u8 + 1,
                );
            }
            // When merging, keep the larger of each pair of registers. Otherwise `words` is empty.
            for (registers, word) in state.chunks_mut(REGISTERS_PER_WORD).zip(&words) {
                (0..).zip(registers).for_each(|(index, register)| {
                    *register = (*register).max((word[row] >> (6 * index)) as u8 & 63)
                });
            }
            state.len() - before
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        let word = |state: &Self::State, index| {
            let registers = state.chunks(REGISTERS_PER_WORD).nth(index).unwrap_or_default();
            registers.iter().rev().fold(0, |word, &register| word << 6 | i64::from(register))
        };
        let column = |index| {
            primitive(states.iter().map(|state| word(state, index)).collect::<Vec<_>>(), None)
        };
        (0..self.words()).map(column).collect()
    }
}

/// Spark's `BloomFilterAggregate`.
pub struct Bloom {
    pub shape: BloomShape,
    /// Whether the input is serialised filters instead of single values.
    pub merge: bool,
}

impl Summarise for Bloom {
    /// The filter's bits in their serialised form, without the header. Empty before the first row.
    type State = Vec<u8>;

    fn row_updater<'a>(
        &'a self,
        args: &'a [ArrayRef],
    ) -> impl FnMut(&mut Self::State, usize) -> usize + 'a {
        move |state, row| {
            let before = state.len();
            state.resize(self.shape.bytes(), 0);
            if self.merge {
                let incoming = &args[0].as_binary_view().value(row)[self.shape.header().len()..];
                state.iter_mut().zip(incoming).for_each(|(byte, other)| *byte |= other);
            } else {
                self.shape.put(values(&args[0])[row], state);
            }
            state.len() - before
        }
    }

    fn buffers(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        vec![build(states.len(), None, |row, out| {
            out.extend_from_slice(self.shape.header());
            out.extend_from_slice(&states[row]);
            // A group without rows has an empty state, and is output as a filter of all zeros.
            out.resize(out.len() + self.shape.bytes() - states[row].len(), 0);
        })]
    }
}
