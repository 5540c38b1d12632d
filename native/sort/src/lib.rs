//! Sorts and compares rows through normalised keys.
//!
//! A value is a sequence of 64-bit digits that compare, unsigned, as the value does in Spark. Rows
//! are sorted on one digit at a time, and only those that tie are looked at again.
#![forbid(unsafe_code)]

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_plan::{DataType, Physical, SortKey};
use bellows_vector::nested::order_keys;
use bellows_vector::{floating_rank, values};

/// A string's digit holds this many bytes, and then how many of them exist, or one more if it goes on.
const DIGIT_BYTES: usize = 7;

/// Sorting this many takes a fraction of a second.
const UNCHECKED_ROWS: usize = 1 << 22;

enum Digits<'a> {
    Bool(&'a BooleanBuffer),
    I8(&'a [i8]),
    I16(&'a [i16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    I128(&'a [i128]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Bytes(BinaryViewArray),
}

/// One column of a sort key.
pub struct KeyColumn<'a> {
    digits: Digits<'a>,
    nulls: Option<&'a NullBuffer>,
    key: SortKey,
}

impl<'a> KeyColumn<'a> {
    pub fn new(array: &'a ArrayRef, data_type: &DataType, key: SortKey) -> Self {
        let digits = match data_type.physical() {
            _ if data_type.is_nested() => {
                Digits::Bytes(order_keys(array, data_type).as_binary_view().clone())
            }
            Physical::Bool => Digits::Bool(array.as_boolean().values()),
            Physical::I8 => Digits::I8(values(array)),
            Physical::I16 => Digits::I16(values(array)),
            Physical::I32 => Digits::I32(values(array)),
            Physical::I64 => Digits::I64(values(array)),
            Physical::I128 => Digits::I128(values(array)),
            Physical::F32 => Digits::F32(values(array)),
            Physical::F64 => Digits::F64(values(array)),
            Physical::Bytes => Digits::Bytes(array.as_binary_view().clone()),
        };
        Self { digits, nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), key }
    }

    /// A row's digit, below two bits that place nulls, and whether the value has a further digit.
    #[inline(always)]
    fn digit(&self, row: usize, depth: usize) -> (u128, bool) {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return (if self.key.nulls_first { 0 } else { 2 << 64 }, false);
        }
        let signed = |value: i64| value as u64 ^ 1 << 63;
        let floating = |value: f64| signed(floating_rank(value));
        let (digit, has_more) = match self.digits {
            Digits::Bool(bits) => (bits.value(row).into(), false),
            Digits::I8(values) => (signed(values[row].into()), false),
            Digits::I16(values) => (signed(values[row].into()), false),
            Digits::I32(values) => (signed(values[row].into()), false),
            Digits::I64(values) => (signed(values[row]), false),
            // Most wide decimals fit one digit, and saturating lets it decide.
            Digits::I128(values) => match depth {
                0 => {
                    let clamped = values[row].clamp(i64::MIN.into(), i64::MAX.into()) as i64;
                    (signed(clamped), clamped == i64::MIN || clamped == i64::MAX)
                }
                1 => (signed((values[row] >> 64) as i64), true),
                _ => (values[row] as u64, false),
            },
            Digits::F32(values) => (floating(values[row].into()), false),
            Digits::F64(values) => (floating(values[row]), false),
            Digits::Bytes(ref strings) => {
                let rest = &strings.value(row)[depth * DIGIT_BYTES..];
                let bytes = match rest.first_chunk() {
                    Some(eight) => u64::from_be_bytes(*eight) & !0xff,
                    None => rest.iter().zip(0..).map(|(&b, i)| u64::from(b) << (56 - 8 * i)).sum(),
                };
                (bytes | rest.len().min(DIGIT_BYTES + 1) as u64, rest.len() > DIGIT_BYTES)
            }
        };
        (1 << 64 | u128::from(if self.key.descending { !digit } else { digit }), has_more)
    }

    /// A row comes before another if this is less.
    #[inline]
    pub fn leading_digit(&self, row: usize) -> u128 {
        self.digit(row, 0).0
    }

    /// Compares a row with one of `other`, which has the same type and order.
    #[inline]
    pub fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        let mut depth = 0;
        loop {
            let (digit, has_more) = self.digit(row, depth);
            match digit.cmp(&other.digit(other_row, depth).0) {
                Ordering::Equal if has_more => depth += 1,
                order => return order,
            }
        }
    }

    /// The same, on one key after another.
    #[inline]
    pub fn compare_rows(keys: &[Self], row: usize, others: &[Self], other_row: usize) -> Ordering {
        let mut orders =
            keys.iter().zip(others).map(|(key, other)| key.compare(row, other, other_row));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

/// The first `limit` of `rows` rows in the keys' order. Rows that tie keep their order.
/// `proceed` is asked now and then.
pub fn sorted_rows<E>(
    keys: &[KeyColumn],
    rows: usize,
    limit: usize,
    proceed: &impl Fn() -> Result<(), E>,
) -> Result<Vec<u32>, E> {
    // Each entry is a digit, a bit that says whether another follows, and the row.
    let mut entries: Vec<u128> = (0..rows as u128).collect();
    let mut ties = vec![(0..rows, 0, 0)];
    let mut unchecked = 0;
    while let Some((run, key, depth)) = ties.pop() {
        unchecked += run.len();
        if unchecked > UNCHECKED_ROWS {
            unchecked = 0;
            proceed()?;
        }
        let Some(column) = keys.get(key) else { continue };
        let mut entries = &mut entries[run.clone()];
        for entry in entries.iter_mut() {
            let row = *entry as u32;
            let (digit, has_more) = column.digit(row as usize, depth);
            *entry = digit << 33 | u128::from(has_more) << 32 | u128::from(row);
        }
        let wanted = limit - run.start;
        if wanted < entries.len() / 2 {
            let cut = *entries.select_nth_unstable(wanted).1 >> 32;
            let mut kept = wanted;
            for index in wanted..entries.len() {
                if entries[index] >> 32 == cut {
                    entries.swap(kept, index);
                    kept += 1;
                }
            }
            entries = &mut entries[..kept];
        }
        sort_in_steps(entries, proceed)?;
        let mut start = run.start;
        for tie in entries.chunk_by(|a, b| a >> 32 == b >> 32) {
            let (key, depth) = if tie[0] >> 32 & 1 == 1 { (key, depth + 1) } else { (key + 1, 0) };
            if tie.len() > 1 && start < limit && key < keys.len() {
                ties.push((start..start + tie.len(), key, depth));
            }
            start += tie.len();
        }
    }
    Ok(entries.iter().take(limit).map(|&entry| entry as u32).collect())
}

fn sort_in_steps<E>(entries: &mut [u128], proceed: &impl Fn() -> Result<(), E>) -> Result<(), E> {
    if entries.len() <= UNCHECKED_ROWS {
        entries.sort_unstable();
    } else if !entries.is_sorted() {
        let (below, _, above) = entries.select_nth_unstable(entries.len() / 2);
        for half in [below, above] {
            proceed()?;
            sort_in_steps(half, proceed)?;
        }
    }
    Ok(())
}

/// Marks each row whose keys differ from those of the row before.
pub fn changes(keys: &[KeyColumn], marks: &mut [bool]) {
    for key in keys {
        for (row, mark) in marks.iter_mut().enumerate().skip(1) {
            *mark = *mark || key.compare(row - 1, key, row).is_ne();
        }
    }
}
