//! Bloom filters in Spark's serialised format, and `might_contain`.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use bellows_plan::{DataType, Value};
use bellows_vector::pack_bits;

use super::hash::SparkHash;
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::vector::boolean;

pub const FUNCTIONS: &[Descriptor] = &[function("might_contain", might_contain)];

/// The parameters of a Bloom filter, parsed from a whole serialised filter or from just its header.
pub struct BloomShape {
    version: i32,
    /// The number of hash functions, which is how many bits each item sets.
    probes: i32,
    seed: i32,
    serialised: Arc<[u8]>,
    /// The length of the header. The bit array follows it, as big-endian 64-bit words.
    header_len: usize,
    bits: u64,
}

impl BloomShape {
    pub fn parse(serialised: &Arc<[u8]>) -> Option<Self> {
        // The header is big-endian `i32`s: the version, the number of hash functions, the seed (in
        // version 2 only), and the number of words in the bit array.
        let field =
            |index: usize| serialised.as_chunks().0.get(index).copied().map(i32::from_be_bytes);
        let (version, probes) = (field(0)?, field(1)?);
        let (seed, words, header_len) = match version {
            1 => (0, field(2)?, 12),
            2 => (field(2)?, field(3)?, 16),
            _ => return None,
        };
        let words = usize::try_from(words).ok().filter(|&words| words > 0)?;
        Some(Self {
            version,
            probes,
            seed,
            serialised: serialised.clone(),
            header_len,
            bits: words as u64 * 64,
        })
    }

    pub fn header(&self) -> &[u8] {
        &self.serialised[..self.header_len]
    }

    /// The size of the bit array in bytes.
    pub fn bytes(&self) -> usize {
        self.bits as usize / 8
    }

    /// Combines an item's two hashes into the bit index for one probe. The caller reduces the index
    /// modulo the filter's size.
    #[inline]
    fn combine(&self, first: i32, second: i32, probe: i32) -> u64 {
        let combined = if self.version == 1 {
            first.wrapping_add(probe.wrapping_mul(second)).into()
        } else {
            i64::from(first) * i64::from(i32::MAX) + i64::from(probe) * i64::from(second)
        };
        // As Spark does, flip all the bits of a negative hash.
        (combined ^ (combined >> 63)) as u64
    }

    /// Sets an item's bits in `words`, the filter's bit array.
    pub fn put(&self, item: i64, words: &mut [u8]) {
        // `seed.long(item)` is the Murmur3 hash of a long. The first hash seeds the second.
        let first = self.seed.long(item);
        let second = first.long(item);
        for bit in (1..=self.probes).map(|probe| self.combine(first, second, probe) % self.bits) {
            // `^ 7` reverses the byte order within a word, because the words are big-endian.
            words[(bit >> 3) as usize ^ 7] |= 1 << (bit & 7);
        }
    }

    /// Runs one probe at a time over all the rows that may still match, so that cache misses
    /// overlap and no branch depends on the data.
    fn might_contain(&self, items: &[i64]) -> BooleanBuffer {
        let first: Vec<i32> = items.iter().map(|&item| self.seed.long(item)).collect();
        let second: Vec<i32> =
            items.iter().zip(&first).map(|(&item, seed)| seed.long(item)).collect();
        let (words, reciprocal) = (&self.serialised[self.header_len..], u64::MAX / self.bits);
        let mut candidates: Vec<u32> = (0..items.len() as u32).collect();
        for probe in 1..=self.probes {
            let mut remaining = 0;
            for index in 0..candidates.len() {
                let row = candidates[index];
                let combined = self.combine(first[row as usize], second[row as usize], probe);
                // Barrett reduction computes `combined % bits` without a division. The quotient is
                // at most one too small, which the `min` corrects.
                let quotient = ((u128::from(combined) * u128::from(reciprocal)) >> 64) as u64;
                let bit = combined - quotient * self.bits;
                let bit = bit.min(bit.wrapping_sub(self.bits));
                // Always store the row, but keep it only if its bit is set. `put` explains `^ 7`.
                candidates[remaining] = row;
                remaining += usize::from(words[(bit >> 3) as usize ^ 7] >> (bit & 7) & 1);
            }
            candidates.truncate(remaining);
            if remaining == 0 {
                break;
            }
        }
        let mut found = vec![0; items.len()];
        candidates.iter().for_each(|&row| found[row as usize] = 1);
        pack_bits(&found)
    }
}

pub fn might_contain(signature: &Signature) -> Option<Function> {
    let ([DataType::Binary, DataType::Long], DataType::Boolean) =
        (signature.args, signature.result)
    else {
        return None;
    };
    // The filter must be a literal. A literal that is not bytes is null.
    let Value::Bytes(serialised) = signature.literals[0]? else {
        return Some(Function::null(signature.result));
    };
    let filter = BloomShape::parse(serialised)
        .filter(|filter| filter.header_len + filter.bytes() <= serialised.len())?;
    Some(Function::new(move |args, rows| {
        boolean(filter.might_contain(args[1].values()), args[1].nulls(rows)).into()
    }))
}
