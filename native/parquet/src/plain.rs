//! Which stored types are read as which of Spark's, and their plain encoding.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, Buffer};
use bellows_plan::{DataType, Physical, from_big_endian};
use bellows_vector::{Native, Strings, primitive, view};
use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::schema::types::ColumnDescriptor;

use crate::hybrid::TRUNCATED;
use crate::{Result, ScanError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    Bits,
    Int32,
    Int64,
    Unsigned32,
    Unsigned64,
    Millis,
    /// Nanoseconds in the day, and a Julian day.
    Int96,
    Float,
    Double,
    Strings,
    /// Decimals in two's complement, of this many bytes.
    BigEndian(usize),
}

impl Stored {
    /// The bytes that a plain value takes, unless values are bits or vary in length.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Bits | Self::Strings => None,
            Self::Int32 | Self::Unsigned32 | Self::Float => Some(4),
            Self::Int64 | Self::Unsigned64 | Self::Millis | Self::Double => Some(8),
            Self::Int96 => Some(12),
            Self::BigEndian(width) => Some(width),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Conversion {
    pub stored: Stored,
    pub target: Physical,
}

impl Conversion {
    /// `None` leaves the pair to Spark, which converts some and refuses others.
    pub fn new(column: &ColumnDescriptor, target: &DataType) -> Option<Self> {
        use ConvertedType as C;
        use DataType as D;
        let (converted, logical) = (column.converted_type(), column.logical_type_ref());
        let is_bare = converted == C::NONE && logical.is_none();
        let is_signed =
            is_bare || matches!(converted, C::INT_8 | C::INT_16 | C::INT_32 | C::INT_64);
        let is_decimal = converted == C::DECIMAL;
        let fits_decimal = target.as_decimal().is_some_and(|(precision, scale)| {
            is_decimal
                && column.type_scale() == scale.into()
                && column.type_precision() <= precision.into()
        });
        let timestamp = match (logical, converted) {
            (Some(LogicalType::Timestamp(stamp)), _) => {
                Some((stamp.unit, stamp.is_adjusted_to_u_t_c))
            }
            (None, C::TIMESTAMP_MICROS) => Some((TimeUnit::MICROS, true)),
            (None, C::TIMESTAMP_MILLIS) => Some((TimeUnit::MILLIS, true)),
            _ => None,
        };
        let stored = match (column.physical_type(), target) {
            (Type::BOOLEAN, D::Boolean) => Stored::Bits,
            (Type::INT32, D::Byte | D::Short | D::Int | D::Long | D::YearMonthInterval)
                if is_signed =>
            {
                Stored::Int32
            }
            (Type::INT32, D::Double) if is_signed => Stored::Int32,
            (Type::INT32, D::Short) if converted == C::UINT_8 => Stored::Int32,
            (Type::INT32, D::Int) if matches!(converted, C::UINT_8 | C::UINT_16) => Stored::Int32,
            (Type::INT32, D::Long) if converted == C::UINT_32 => Stored::Unsigned32,
            (Type::INT64, D::Decimal { precision: 20, scale: 0 }) if converted == C::UINT_64 => {
                Stored::Unsigned64
            }
            (Type::INT32, D::Date) if converted == C::DATE => Stored::Int32,
            (Type::INT32, _) if fits_decimal => Stored::Int32,
            (Type::INT64, D::Long | D::DayTimeInterval) if is_signed => Stored::Int64,
            (Type::INT64, _) if fits_decimal => Stored::Int64,
            (Type::INT64, D::Timestamp | D::TimestampNtz) => match timestamp? {
                (_, is_instant) if is_instant != (*target == D::Timestamp) => return None,
                (TimeUnit::MICROS, _) => Stored::Int64,
                (TimeUnit::MILLIS, _) => Stored::Millis,
                _ => return None,
            },
            (Type::INT96, D::Timestamp) => Stored::Int96,
            (Type::FLOAT, D::Float | D::Double) => Stored::Float,
            (Type::DOUBLE, D::Double) => Stored::Double,
            (Type::BYTE_ARRAY, D::String | D::Binary) if !is_decimal => Stored::Strings,
            (Type::BYTE_ARRAY, D::Opaque(name)) if !is_decimal && name.starts_with("string") => {
                Stored::Strings
            }
            (Type::FIXED_LEN_BYTE_ARRAY, _)
                if fits_decimal && (1..=16).contains(&column.type_length()) =>
            {
                Stored::BigEndian(column.type_length() as usize)
            }
            _ => return None,
        };
        Some(Self { stored, target: target.physical() })
    }

    /// The first `count` values of a plain page or a dictionary.
    pub fn decode(self, data: Bytes, count: usize) -> Result<ArrayRef> {
        match self.stored {
            Stored::Bits if data.len() * 8 < count => Err(TRUNCATED),
            Stored::Bits => {
                Ok(Arc::new(BooleanArray::new(BooleanBuffer::new(data.into(), 0, count), None)))
            }
            Stored::Int32 => Ok(self.integers(fixed(&data, count)?.map(i32::from_le_bytes))),
            Stored::Int64 => Ok(self.integers(fixed(&data, count)?.map(i64::from_le_bytes))),
            Stored::Unsigned32 => Ok(self.integers(fixed(&data, count)?.map(u32::from_le_bytes))),
            Stored::Unsigned64 => Ok(self.integers(fixed(&data, count)?.map(u64::from_le_bytes))),
            Stored::Millis => {
                let micros =
                    fixed(&data, count)?.map(|millis| i64::from_le_bytes(millis).checked_mul(1000));
                let overflow = ScanError::Corrupt("a timestamp in milliseconds is out of range");
                Ok(primitive(micros.collect::<Option<Vec<i64>>>().ok_or(overflow)?, None))
            }
            Stored::Int96 => Ok(collect(fixed(&data, count)?.map(from_julian))),
            Stored::Float if self.target == Physical::F64 => {
                Ok(collect(fixed(&data, count)?.map(|bytes| f64::from(f32::from_le_bytes(bytes)))))
            }
            Stored::Float => Ok(collect(fixed(&data, count)?.map(f32::from_le_bytes))),
            Stored::Double => Ok(collect(fixed(&data, count)?.map(f64::from_le_bytes))),
            Stored::BigEndian(width) => {
                let values = data.get(..width * count).ok_or(TRUNCATED)?.chunks_exact(width);
                Ok(self.integers(values.map(from_big_endian)))
            }
            Stored::Strings => strings(data, count),
        }
    }

    fn integers<T: Into<i128>>(self, values: impl Iterator<Item = T>) -> ArrayRef {
        let values = values.map(T::into);
        match self.target {
            Physical::I8 => collect(values.map(|value| value as i8)),
            Physical::I16 => collect(values.map(|value| value as i16)),
            Physical::I32 => collect(values.map(|value| value as i32)),
            Physical::I64 => collect(values.map(|value| value as i64)),
            Physical::F64 => collect(values.map(|value| value as i64 as f64)),
            _ => collect(values),
        }
    }
}

fn fixed<const N: usize>(data: &[u8], count: usize) -> Result<impl Iterator<Item = [u8; N]>> {
    Ok(data.as_chunks().0.get(..count).ok_or(TRUNCATED)?.iter().copied())
}

fn collect<T: Native>(values: impl Iterator<Item = T>) -> ArrayRef {
    primitive(values.collect::<Vec<T>>(), None)
}

fn from_julian([nanos @ .., a, b, c, d]: [u8; 12]) -> i64 {
    const JULIAN_DAY_OF_EPOCH: i32 = 2_440_588;
    let days = i32::from_le_bytes([a, b, c, d]).wrapping_sub(JULIAN_DAY_OF_EPOCH);
    i64::from(days).wrapping_mul(86_400_000_000).wrapping_add(i64::from_le_bytes(nanos) / 1000)
}

/// Long strings stay where they are in the page.
fn strings(data: Bytes, count: usize) -> Result<ArrayRef> {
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
    Ok(Strings::array(views, [Buffer::from(data)].into(), None))
}
