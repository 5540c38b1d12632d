//! Maps Spark's types to the Arrow types of the C ABI. Each of those has the same memory layout as
//! the engine's own arrays, so no data is copied.

use arrow_array::{ArrayRef, make_array};
use arrow_schema::{ArrowError, DataType as Arrow, IntervalUnit, TimeUnit};
use bellows_plan::DataType;
use bellows_vector::arrow_type;

/// The Arrow type that a column of this Spark type has in the C ABI's streams.
pub fn public_type(data_type: &DataType) -> Arrow {
    match *data_type {
        DataType::Decimal { precision: precision @ ..=DataType::MAX_LONG_DIGITS, scale } => {
            Arrow::Decimal64(precision, scale as i8)
        }
        DataType::Decimal { precision, scale } => Arrow::Decimal128(precision, scale as i8),
        DataType::String => Arrow::Utf8View,
        DataType::Date => Arrow::Date32,
        DataType::Timestamp => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        DataType::TimestampNtz => Arrow::Timestamp(TimeUnit::Microsecond, None),
        DataType::YearMonthInterval => Arrow::Interval(IntervalUnit::YearMonth),
        DataType::DayTimeInterval => Arrow::Duration(TimeUnit::Microsecond),
        _ => arrow_type(data_type.physical()),
    }
}

/// Reinterprets an array's buffers as another type, after checking that they are valid for it.
pub fn retype(array: &ArrayRef, data_type: Arrow) -> Result<ArrayRef, ArrowError> {
    Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
}
