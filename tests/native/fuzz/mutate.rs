//! Seeded damage to bytes, of the kinds that upset lengths, counts and nesting.

use std::ops::Range;

pub struct Dice(fastrand::Rng);

/// Limits of one, four and eight bytes, and Thrift's and the hybrid encoding's largest varints.
const EDGES: [&[u8]; 10] = [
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

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.usize(..bound.max(1))
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Overwrites a few places in `part`.
    pub fn overwrite(&mut self, bytes: &mut [u8], part: Range<usize>) {
        for _ in 0..1 + self.below(3) {
            let at = part.start + self.below(part.len());
            let Some(&old) = bytes.get(at) else { return };
            let new = match self.below(5) {
                0 => vec![old ^ 1 << self.below(8)],
                1 => vec![old.wrapping_add(*self.pick(&[1, 2, 254, 255]))],
                2 => vec![self.0.u8(..)],
                3 => bytes[self.below(bytes.len())..]
                    .iter()
                    .take(1 + self.below(16))
                    .copied()
                    .collect(),
                _ => self.pick(&EDGES).to_vec(),
            };
            bytes[at..].iter_mut().zip(new).for_each(|(old, new)| *old = new);
        }
    }

    /// Also inserts, deletes and repeats. `words` are what the format is made of.
    pub fn damage(&mut self, bytes: &[u8], words: &[&[u8]]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..1 + self.below(2) {
            let (at, all) = (self.below(bytes.len() + 1), 0..bytes.len());
            let span = at..bytes.len().min(at + 1 + self.below(8));
            match self.below(8) {
                0 => drop(bytes.drain(span)),
                1 => {
                    let times = if self.below(200) == 0 { 20_000 } else { 1 + self.below(80) };
                    bytes.splice(span.clone(), bytes[span].repeat(times));
                }
                2 => drop(bytes.splice(at..span.end.min(at + 1), self.pick(&EDGES).to_vec())),
                3..6 if !words.is_empty() => drop(bytes.splice(at..at, self.pick(words).to_vec())),
                _ => self.overwrite(&mut bytes, all),
            }
        }
        bytes
    }
}
