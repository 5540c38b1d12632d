//! Decides which Parquet types the native library can read as which Spark types, and decodes the
//! `PLAIN` encoding.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, Buffer};
use bellows_plan::{DataType, PhysicalType, from_big_endian};
use bellows_vector::{Native, StringArena, primitive, view};
use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::schema::types::ColumnDescriptor;

use crate::hybrid::TRUNCATED;
use crate::{Result, ScanError};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// How a column's values are stored: the Parquet physical type, refined by any annotation that
/// changes how the values are decoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoredType {
    Boolean,
    Int32,
    Int64,
    Unsigned32,
    Unsigned64,
    /// An `INT32` date that is read as a timestamp.
    Days,
    /// An `INT64` timestamp in milliseconds, which is converted to Spark's microseconds.
    TimestampMillis,
    /// A legacy timestamp: the nanoseconds within the day, followed by the Julian day.
    Int96,
    Float,
    Double,
    /// Any `BYTE_ARRAY`, whether it holds text or binary data.
    ByteArray,
    /// A decimal's unscaled value, as this many bytes of big-endian two's complement.
    FixedDecimal(usize),
}

impl StoredType {
    /// The number of bytes in one `PLAIN` value. `None` for booleans, which take one bit, and for
    /// byte arrays, which vary in length.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Boolean | Self::ByteArray => None,
            Self::Int32 | Self::Unsigned32 | Self::Days | Self::Float => Some(4),
            Self::Int64 | Self::Unsigned64 | Self::TimestampMillis | Self::Double => Some(8),
            Self::Int96 => Some(12),
            Self::FixedDecimal(width) => Some(width),
        }
    }
}

/// How to decode a Parquet column into the layout of the requested Spark type.
#[derive(Debug, Clone, Copy)]
pub struct Conversion {
    pub stored: StoredType,
    pub target: PhysicalType,
    /// What a stored integer is multiplied by, if the target type has a finer unit.
    pub factor: i128,
}

impl Conversion {
    /// Returns `None` if the native library does not read `column` as `target`. The file then falls
    /// back to Spark's reader, which converts some such pairs of types and throws for others.
    pub fn new(column: &ColumnDescriptor, target: &DataType) -> Option<Self> {
        use ConvertedType as C;
        use DataType as D;
        let (converted, logical) = (column.converted_type(), column.logical_type_ref());
        let is_unannotated = converted == C::NONE && logical.is_none();
        let is_signed =
            is_unannotated || matches!(converted, C::INT_8 | C::INT_16 | C::INT_32 | C::INT_64);
        let is_decimal = converted == C::DECIMAL;
        // A decimal must have room for the stored digits on both sides of the point.
        let added_scale = target.as_decimal().and_then(|(precision, scale)| {
            let (stored_precision, stored_scale) = match column.physical_type() {
                _ if is_decimal => (column.type_precision(), column.type_scale()),
                Type::INT32 if is_signed => (10, 0),
                Type::INT64 if is_signed => (20, 0),
                _ => return None,
            };
            let added = u32::try_from(i32::from(scale).checked_sub(stored_scale)?).ok()?;
            (stored_precision <= i32::from(precision) - added as i32).then_some(added)
        });
        let fits_decimal = added_scale.is_some();
        let timestamp = match (logical, converted) {
            (Some(LogicalType::Timestamp(timestamp)), _) => {
                Some((timestamp.unit, timestamp.is_adjusted_to_u_t_c))
            }
            (None, C::TIMESTAMP_MICROS) => Some((TimeUnit::MICROS, true)),
            (None, C::TIMESTAMP_MILLIS) => Some((TimeUnit::MILLIS, true)),
            _ => None,
        };
        let stored = match (column.physical_type(), target) {
            (Type::BOOLEAN, D::Boolean) => StoredType::Boolean,
            (Type::INT32, D::Byte | D::Short | D::Int | D::Long | D::YearMonthInterval)
                if is_signed =>
            {
                StoredType::Int32
            }
            (Type::INT32, D::Double) if is_signed => StoredType::Int32,
            (Type::INT32, D::Short) if converted == C::UINT_8 => StoredType::Int32,
            (Type::INT32, D::Int) if matches!(converted, C::UINT_8 | C::UINT_16) => {
                StoredType::Int32
            }
            (Type::INT32, D::Long) if converted == C::UINT_32 => StoredType::Unsigned32,
            (Type::INT64, D::Decimal { precision: 20, scale: 0 }) if converted == C::UINT_64 => {
                StoredType::Unsigned64
            }
            (Type::INT32, D::Date) if converted == C::DATE => StoredType::Int32,
            (Type::INT32, D::TimestampNtz) if converted == C::DATE => StoredType::Days,
            (Type::INT32, _) if fits_decimal => StoredType::Int32,
            (Type::INT64, D::Long | D::DayTimeInterval) if is_signed => StoredType::Int64,
            (Type::INT64, _) if fits_decimal => StoredType::Int64,
            (Type::INT64, D::Timestamp | D::TimestampNtz) => match timestamp? {
                (_, is_instant) if is_instant != (*target == D::Timestamp) => return None,
                (TimeUnit::MICROS, _) => StoredType::Int64,
                (TimeUnit::MILLIS, _) => StoredType::TimestampMillis,
                _ => return None,
            },
            (Type::INT96, D::Timestamp) => StoredType::Int96,
            (Type::FLOAT, D::Float | D::Double) => StoredType::Float,
            (Type::DOUBLE, D::Double) => StoredType::Double,
            (Type::BYTE_ARRAY, D::String | D::Binary) if !is_decimal => StoredType::ByteArray,
            // A collated string.
            (Type::BYTE_ARRAY, D::Opaque(name)) if !is_decimal && name.starts_with("string") => {
                StoredType::ByteArray
            }
            (Type::FIXED_LEN_BYTE_ARRAY, _)
                if fits_decimal && (1..=16).contains(&column.type_length()) =>
            {
                StoredType::FixedDecimal(column.type_length() as usize)
            }
            _ => return None,
        };
        let factor = match stored {
            StoredType::Days => MICROS_PER_DAY.into(),
            StoredType::TimestampMillis => 1000,
            _ => 10i128.checked_pow(added_scale.unwrap_or(0))?,
        };
        Some(Self { stored, target: target.physical(), factor })
    }

    /// Decodes the first `count` values of a `PLAIN` data page or a dictionary page.
    pub fn decode(self, data: Bytes, count: usize) -> Result<ArrayRef> {
        match self.stored {
            StoredType::Boolean if data.len() * 8 < count => Err(TRUNCATED),
            StoredType::Boolean => {
                Ok(Arc::new(BooleanArray::new(BooleanBuffer::new(data.into(), 0, count), None)))
            }
            StoredType::Int32 => {
                Ok(self.cast_integers(fixed_width(&data, count)?.map(i32::from_le_bytes)))
            }
            StoredType::Int64 => {
                Ok(self.cast_integers(fixed_width(&data, count)?.map(i64::from_le_bytes)))
            }
            StoredType::Unsigned32 => {
                Ok(self.cast_integers(fixed_width(&data, count)?.map(u32::from_le_bytes)))
            }
            StoredType::Unsigned64 => {
                Ok(self.cast_integers(fixed_width(&data, count)?.map(u64::from_le_bytes)))
            }
            StoredType::Days => self.to_micros(fixed_width(&data, count)?.map(i32::from_le_bytes)),
            StoredType::TimestampMillis => {
                self.to_micros(fixed_width(&data, count)?.map(i64::from_le_bytes))
            }
            StoredType::Int96 => Ok(collect(fixed_width(&data, count)?.map(int96_to_micros))),
            StoredType::Float if self.target == PhysicalType::F64 => Ok(collect(
                fixed_width(&data, count)?.map(|bytes| f64::from(f32::from_le_bytes(bytes))),
            )),
            StoredType::Float => Ok(collect(fixed_width(&data, count)?.map(f32::from_le_bytes))),
            StoredType::Double => Ok(collect(fixed_width(&data, count)?.map(f64::from_le_bytes))),
            StoredType::FixedDecimal(width) => {
                let values = data.get(..width * count).ok_or(TRUNCATED)?.chunks_exact(width);
                Ok(self.cast_integers(values.map(from_big_endian)))
            }
            StoredType::ByteArray => decode_byte_arrays(data, count),
        }
    }

    fn to_micros<T: Into<i64>>(self, values: impl Iterator<Item = T>) -> Result<ArrayRef> {
        let micros = values.map(|value| value.into().checked_mul(self.factor as i64));
        let overflow = ScanError::Corrupt("a date or time is out of a timestamp's range");
        Ok(primitive(micros.collect::<Option<Vec<i64>>>().ok_or(overflow)?, None))
    }

    /// Casts integers to the target layout. A value that does not fit a narrower type wraps.
    fn cast_integers<T: Into<i128>>(self, values: impl Iterator<Item = T>) -> ArrayRef {
        let values = values.map(T::into);
        let rescaled = |value: i128| value.wrapping_mul(self.factor);
        match self.target {
            PhysicalType::I64 if self.factor != 1 => {
                collect(values.map(|value| rescaled(value) as i64))
            }
            _ if self.factor != 1 => collect(values.map(rescaled)),
            PhysicalType::I8 => collect(values.map(|value| value as i8)),
            PhysicalType::I16 => collect(values.map(|value| value as i16)),
            PhysicalType::I32 => collect(values.map(|value| value as i32)),
            PhysicalType::I64 => collect(values.map(|value| value as i64)),
            PhysicalType::F64 => collect(values.map(|value| value as i64 as f64)),
            _ => collect(values),
        }
    }
}

/// Returns the first `count` values of `N` bytes each.
fn fixed_width<const N: usize>(data: &[u8], count: usize) -> Result<impl Iterator<Item = [u8; N]>> {
    Ok(data.as_chunks().0.get(..count).ok_or(TRUNCATED)?.iter().copied())
}

fn collect<T: Native>(values: impl Iterator<Item = T>) -> ArrayRef {
    primitive(values.collect::<Vec<T>>(), None)
}

/// Converts an `INT96` timestamp to microseconds since 1970.
fn int96_to_micros([nanos @ .., a, b, c, d]: [u8; 12]) -> i64 {
    const JULIAN_DAY_OF_EPOCH: i32 = 2_440_588;
    let days = i32::from_le_bytes([a, b, c, d]).wrapping_sub(JULIAN_DAY_OF_EPOCH);
    i64::from(days).wrapping_mul(MICROS_PER_DAY).wrapping_add(i64::from_le_bytes(nanos) / 1000)
}

/// Decodes length-prefixed byte arrays into views. A value that is too long to inline in its view
/// is not copied: the view points into the page.
fn decode_byte_arrays(data: Bytes, count: usize) -> Result<ArrayRef> {
    // Each value has a 4-byte length, which bounds the allocation if `count` is corrupt.
    let (mut views, mut position) = (Vec::with_capacity(count.min(data.len() / 4)), 0);
    for _ in 0..count {
        let Some(length) = data[position..].first_chunk() else { return Err(TRUNCATED) };
        let length = u32::from_le_bytes(*length) as usize;
        position += 4 + length;
        if position > data.len() {
            return Err(TRUNCATED);
        }
        views.push(view(&data, 0, position - length, length));
    }
    Ok(StringArena::array(views, [Buffer::from(data)].into(), None))
}
