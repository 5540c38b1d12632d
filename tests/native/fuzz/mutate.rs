//! Seeded random mutations of bytes, chosen to corrupt lengths, counts and nesting.

use std::ops::Range;

/// The source of all random choices in one fuzz case.
pub struct Mutator(fastrand::Rng);

/// Boundary values of one, four and eight bytes, and the largest varints of Thrift and of Parquet's
/// RLE/bit-packing hybrid encoding.
const BOUNDARY_VALUES: [&[u8]; 10] = [
    &[0],
    &[0xff],
    &[0x80],
    &[0, 0, 0, 0],
    &[0xff, 0xff, 0xff, 0x7f],
    &[0xff, 0xff, 0xff, 0xff],
    &[0, 0, 0, 0x40, 0, 0, 0, 0],
    &[0xfe, 0xff, 0xff, 0xff, 0x07],
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
    &[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f],
];

impl Mutator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Returns a random number below `bound`, or zero if `bound` is zero.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0.usize(..bound.max(1))
    }

    pub fn select_columns<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Overwrites the bytes at one to three random positions in `part`. The length stays the same.
    pub fn overwrite(&mut self, bytes: &mut [u8], part: Range<usize>) {
        for _ in 0..1 + self.below(3) {
            let position = part.start + self.below(part.len());
            let Some(&old) = bytes.get(position) else { return };
            let new = match self.below(5) {
                0 => vec![old ^ 1 << self.below(8)],
                1 => vec![old.wrapping_add(*self.select_columns(&[1, 2, 254, 255]))],
                2 => vec![self.0.u8(..)],
                3 => bytes[self.below(bytes.len())..]
                    .iter()
                    .take(1 + self.below(16))
                    .copied()
                    .collect(),
                _ => self.select_columns(&BOUNDARY_VALUES).to_vec(),
            };
            bytes[position..].iter_mut().zip(new).for_each(|(old, new)| *old = new);
        }
    }

    /// Returns a copy of `bytes` in which some bytes are overwritten, inserted, deleted or
    /// repeated. `tokens` are pieces of the format's syntax, which may be inserted.
    pub fn damage(&mut self, bytes: &[u8], tokens: &[&[u8]]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..1 + self.below(2) {
            let (position, all) = (self.below(bytes.len() + 1), 0..bytes.len());
            let span = position..bytes.len().min(position + 1 + self.below(8));
            match self.below(8) {
                0 => drop(bytes.drain(span)),
                1 => {
                    let times = if self.below(200) == 0 { 20_000 } else { 1 + self.below(80) };
                    bytes.splice(span.clone(), bytes[span].repeat(times));
                }
                2 => drop(bytes.splice(
                    position..span.end.min(position + 1),
                    self.select_columns(&BOUNDARY_VALUES).to_vec(),
                )),
                3..6 if !tokens.is_empty() => {
                    drop(bytes.splice(position..position, self.select_columns(tokens).to_vec()))
                }
                _ => self.overwrite(&mut bytes, all),
            }
        }
        bytes
    }
}
