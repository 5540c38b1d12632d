//! An index for integer keys that are too sparse for an array: a bitmap of their range, in which the
//! number of set bits before a key is its position in a short array.
//!
//! Unlike a hash table, it keeps neighbouring keys together. So a probe side that is roughly in key
//! order, as tables often are, causes few cache misses.

/// The index is used if the keys' range has at most this many values for each row.
const MAX_RANGE_PER_ROW: u64 = 128;

/// 32 values of the range.
#[derive(Clone, Copy, Default)]
struct Word {
    present: u32,
    /// The number of keys in earlier words.
    rank: u32,
}

pub struct RankedKeys {
    least: i64,
    /// Ends with an empty word, which serves all keys that are out of range.
    words: Vec<Word>,
    /// Each key's entry in order of key, followed by the -1 for absent keys.
    pub entries: Vec<i32>,
}

impl RankedKeys {
    /// Indexes `keys`, whose entries all start as -1. Returns `None` if their range is too wide.
    pub fn new<T: Copy + Into<i64>>(keys: &[T], least: i64, range: u64) -> Option<Self> {
        (range < MAX_RANGE_PER_ROW * keys.len() as u64).then_some(())?;
        let mut words = vec![Word::default(); range as usize / 32 + 2];
        for offset in keys.iter().map(|&key| key.into().abs_diff(least) as usize) {
            words[offset / 32].present |= 1 << (offset % 32);
        }
        let mut distinct = 0;
        for word in &mut words {
            word.rank = distinct;
            distinct += word.present.count_ones();
        }
        Some(Self { least, words, entries: vec![-1; distinct as usize + 1] })
    }

    /// The position of a key's entry in `entries`.
    #[inline]
    pub fn position(&self, key: i64) -> usize {
        let offset = key.wrapping_sub(self.least) as u64;
        let word = self.words[((offset / 32) as usize).min(self.words.len() - 1)];
        let bit = 1 << (offset % 32);
        let rank = word.rank + (word.present & (bit - 1)).count_ones();
        std::hint::select_unpredictable(
            word.present & bit != 0,
            rank as usize,
            self.entries.len() - 1,
        )
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..]) + size_of_val(&self.entries[..])
    }
}
