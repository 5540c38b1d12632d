//! Bloom filters as Spark serialises them, and `might_contain`.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use bellows_plan::{DataType, Value};
use bellows_vector::pack_bits;

use super::hash::Hash;
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::vector::boolean;

pub const FUNCTIONS: &[Descriptor] = &[function("might_contain", might_contain)];

/// A serialised filter, or only its header.
pub struct BloomShape {
    version: i32,
    probes: i32,
    seed: i32,
    serialised: Arc<[u8]>,
    /// Where the big-endian words start.
    start: usize,
    bits: u64,
}

impl BloomShape {
    pub fn parse(serialised: &Arc<[u8]>) -> Option<Self> {
        let field =
            |index: usize| serialised.as_chunks().0.get(index).copied().map(i32::from_be_bytes);
        let (version, probes) = (field(0)?, field(1)?);
        let (seed, words, start) = match version {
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
            start,
            bits: words as u64 * 64,
        })
    }

    pub fn header(&self) -> &[u8] {
        &self.serialised[..self.start]
    }

    /// The size of what follows the header.
    pub fn bytes(&self) -> usize {
        self.bits as usize / 8
    }

    /// A bit's number, before it is reduced to the filter's size.
    #[inline]
    fn combine(&self, first: i32, second: i32, probe: i32) -> u64 {
        let combined = if self.version == 1 {
            first.wrapping_add(probe.wrapping_mul(second)).into()
        } else {
            i64::from(first) * i64::from(i32::MAX) + i64::from(probe) * i64::from(second)
        };
        (combined ^ (combined >> 63)) as u64
    }

    /// Adds an item to what follows the header.
    pub fn put(&self, item: i64, words: &mut [u8]) {
        let first = self.seed.long(item);
        let second = first.long(item);
        for bit in (1..=self.probes).map(|probe| self.combine(first, second, probe) % self.bits) {
            words[(bit >> 3) as usize ^ 7] |= 1 << (bit & 7);
        }
    }

    /// Probes in rounds over the rows still in question, so that cache misses overlap and no
    /// branch depends on the data.
    fn might_contain(&self, items: &[i64]) -> BooleanBuffer {
        let first: Vec<i32> = items.iter().map(|&item| self.seed.long(item)).collect();
        let second: Vec<i32> =
            items.iter().zip(&first).map(|(&item, seed)| seed.long(item)).collect();
        let (words, reciprocal) = (&self.serialised[self.start..], u64::MAX / self.bits);
        let mut candidates: Vec<u32> = (0..items.len() as u32).collect();
        for probe in 1..=self.probes {
            let mut kept = 0;
            for index in 0..candidates.len() {
                let row = candidates[index];
                let combined = self.combine(first[row as usize], second[row as usize], probe);
                // Barrett's reduction: the quotient is at most one too small.
                let quotient = ((u128::from(combined) * u128::from(reciprocal)) >> 64) as u64;
                let bit = combined - quotient * self.bits;
                let bit = bit.min(bit.wrapping_sub(self.bits));
                candidates[kept] = row;
                kept += usize::from(words[(bit >> 3) as usize ^ 7] >> (bit & 7) & 1);
            }
            candidates.truncate(kept);
            if kept == 0 {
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
    let Value::Bytes(serialised) = signature.literals[0]? else {
        return Some(Function::null(signature.result));
    };
    let filter = BloomShape::parse(serialised)
        .filter(|filter| filter.start + filter.bytes() <= serialised.len())?;
    Some(Function::new(move |args, rows| {
        boolean(filter.might_contain(args[1].values()), args[1].nulls(rows)).into()
    }))
}
