//! Packs the columns of a key into as few 64-bit words as possible. A null is stored as zero, with
//! its null bit set.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use bellows_plan::PhysicalType;
use bellows_vector::{Native, StringArena, collect_array, values};

/// The position of one column in a packed key. Only a 128-bit value spans two words.
#[derive(Debug, Clone, Copy)]
pub struct KeyField {
    pub physical: PhysicalType,
    /// The value's offset from the start of the key, in bits.
    pub bit: usize,
    /// The offset of the bit that is set for a null, if the layout is nullable.
    pub null_bit: Option<usize>,
}

/// The positions of all the columns in a packed key.
#[derive(Debug, Clone)]
pub struct KeyLayout {
    pub fields: Vec<KeyField>,
    /// The size of a key in 64-bit words.
    pub words: usize,
}

impl KeyLayout {
    /// If `nullable` is false, the layout has no null bits, and a null packs the same as a zero.
    pub fn new(columns: &[PhysicalType], nullable: bool) -> Self {
        let field = |&physical| KeyField { physical, bit: 0, null_bit: None };
        let mut fields: Vec<KeyField> = columns.iter().map(field).collect();
        // Widths are powers of two, so placing the widest fields first means that no field of up to
        // 64 bits crosses a word boundary.
        let mut widest_first: Vec<&mut KeyField> = fields.iter_mut().collect();
        widest_first.sort_by_key(|field| std::cmp::Reverse(field.physical.width()));
        let mut bits = 0;
        for field in widest_first {
            field.bit = bits;
            bits += 8 * field.physical.width();
        }
        for field in fields.iter_mut().filter(|_| nullable) {
            field.null_bit = Some(bits);
            bits += 1;
        }
        Self { fields, words: bits.div_ceil(64) }
    }

    /// Packs the key of every row, and returns the keys end to end. `interned_views` must return
    /// identical views for equal strings.
    pub(crate) fn pack(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        mut interned_views: impl FnMut(usize, &BinaryViewArray) -> ScalarBuffer<u128>,
    ) -> Vec<u64> {
        let mut packed = vec![0; rows * self.words];
        for (column, (field, array)) in self.fields.iter().zip(columns).enumerate() {
            // A column that is all null needs only its null bits.
            if let Some(bit) = field.null_bit.filter(|_| array.null_count() == rows) {
                FieldWriter { packed: &mut packed, words: self.words, bit }
                    .put(std::iter::repeat(1));
                continue;
            }
            let mut writer = FieldWriter { packed: &mut packed, words: self.words, bit: field.bit };
            match field.physical {
                PhysicalType::Bool => writer.put(array.as_boolean().values().iter().map(u64::from)),
                PhysicalType::I8 => writer.put_fixed_width(array, |value: i8| (value as u8).into()),
                PhysicalType::I16 => {
                    writer.put_fixed_width(array, |value: i16| (value as u16).into())
                }
                PhysicalType::I32 => {
                    writer.put_fixed_width(array, |value: i32| (value as u32).into())
                }
                PhysicalType::I64 => writer.put_fixed_width(array, |value: i64| value as u64),
                PhysicalType::F32 => {
                    writer.put_fixed_width(array, |value: f32| value.to_bits().into())
                }
                PhysicalType::F64 => writer.put_fixed_width(array, f64::to_bits),
                PhysicalType::I128 => {
                    writer.put_wide(values::<i128>(array).iter().map(|&v| v as u128))
                }
                PhysicalType::Bytes => {
                    writer.put_wide(interned_views(column, array.as_binary_view()).iter().copied())
                }
            }
            if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
                for row in (!nulls.inner()).set_indices() {
                    field.set_null(&mut packed[row * self.words..]);
                }
            }
        }
        packed
    }

    /// Unpacks keys into columns. `rows` holds table rows of `stride` words, each of which starts
    /// with its key. `strings` holds the buffers that the interned views point into.
    pub(crate) fn unpack(
        &self,
        rows: &[u64],
        stride: usize,
        strings: &Arc<[Buffer]>,
    ) -> Vec<ArrayRef> {
        let count = rows.len() / stride;
        // For each word that has null bits, the bits that are set in any row.
        let first_null_word =
            self.fields.first().and_then(|field| field.null_bit).map_or(self.words, |bit| bit / 64);
        let mut any_set = vec![0; self.words];
        for (word, bits) in any_set.iter_mut().enumerate().skip(first_null_word) {
            *bits = rows.chunks_exact(stride).fold(0, |bits, row| bits | row[word]);
        }
        let unpack = |field: &KeyField| -> ArrayRef {
            let bits = |row: usize, bit: usize| rows[row * stride + bit / 64] >> (bit % 64);
            let has_nulls = |&bit: &usize| any_set[bit / 64] >> (bit % 64) & 1 == 1;
            let nulls = field.null_bit.filter(has_nulls).map(|bit| {
                NullBuffer::new(BooleanBuffer::collect_bool(count, |row| bits(row, bit) & 1 == 0))
            });
            let words = (0..count).map(|row| bits(row, field.bit));
            let wide = (0..count).map(|row| {
                u128::from(bits(row, field.bit)) | u128::from(bits(row, field.bit + 64)) << 64
            });
            match field.physical {
                PhysicalType::Bool => {
                    Arc::new(BooleanArray::new(words.map(|word| word & 1 == 1).collect(), nulls))
                }
                PhysicalType::I8 => collect_array(words.map(|word| word as i8), nulls),
                PhysicalType::I16 => collect_array(words.map(|word| word as i16), nulls),
                PhysicalType::I32 => collect_array(words.map(|word| word as i32), nulls),
                PhysicalType::I64 => collect_array(words.map(|word| word as i64), nulls),
                PhysicalType::F32 => {
                    collect_array(words.map(|word| f32::from_bits(word as u32)), nulls)
                }
                PhysicalType::F64 => collect_array(words.map(f64::from_bits), nulls),
                PhysicalType::I128 => collect_array(wide.map(|value| value as i128), nulls),
                PhysicalType::Bytes => StringArena::array(wide.collect(), strings.clone(), nulls),
            }
        };
        self.fields.iter().map(unpack).collect()
    }
}

impl KeyField {
    /// Zeroes this field in `key`, and sets its null bit.
    fn set_null(&self, key: &mut [u64]) {
        match self.physical.width() {
            16 => key[self.bit / 64..][..2].fill(0),
            width => key[self.bit / 64] &= !(u64::MAX >> (64 - 8 * width) << (self.bit % 64)),
        }
        if let Some(bit) = self.null_bit {
            key[bit / 64] |= 1 << (bit % 64);
        }
    }
}

/// Writes one field, at offset `bit`, into every key in `packed`. Each key has `words` words.
struct FieldWriter<'a> {
    packed: &'a mut [u64],
    words: usize,
    bit: usize,
}

impl FieldWriter<'_> {
    fn put(&mut self, values: impl Iterator<Item = u64>) {
        let (word, shift) = (self.bit / 64, self.bit % 64);
        if self.words == 1 {
            self.packed.iter_mut().zip(values).for_each(|(key, value)| *key |= value << shift);
        } else {
            let keys = self.packed.chunks_exact_mut(self.words);
            keys.zip(values).for_each(|(key, value)| key[word] |= value << shift);
        }
    }

    fn put_fixed_width<T: Native>(&mut self, array: &ArrayRef, to_word: impl Fn(T) -> u64) {
        self.put(values::<T>(array).iter().map(|&value| to_word(value)));
    }

    fn put_wide(&mut self, values: impl Iterator<Item = u128>) {
        for (key, value) in self.packed.chunks_exact_mut(self.words).zip(values) {
            key[self.bit / 64..][..2].copy_from_slice(&[value as u64, (value >> 64) as u64]);
        }
    }
}
