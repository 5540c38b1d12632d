//! Conversions between arrays and single values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BinaryViewArray, BooleanArray};
use arrow_buffer::NullBuffer;
use bellows_plan::{PhysicalType, Value};

use crate::{Native, gather, match_native, primitive, values};

/// The Arrow type of the arrays that have the given physical layout.
pub fn arrow_type(physical: PhysicalType) -> arrow_schema::DataType {
    match_native!(physical, T => <T as Native>::Arrow::DATA_TYPE,
        PhysicalType::Bool => arrow_schema::DataType::Boolean,
        PhysicalType::Bytes => arrow_schema::DataType::BinaryView,
    )
}

pub fn from_values(items: &[Value], physical: PhysicalType) -> ArrayRef {
    let nulls = items
        .iter()
        .any(Value::is_null)
        .then(|| items.iter().map(|item| !item.is_null()).collect::<NullBuffer>());
    match_native!(physical, T => primitive(items.iter().map(T::from_value).collect::<Vec<_>>(), nulls),
        PhysicalType::Bool => {
            Arc::new(BooleanArray::new(items.iter().map(|item| *item == Value::Boolean(true)).collect(), nulls))
        }
        PhysicalType::Bytes => {
            let bytes = items.iter().map(|item| if let Value::Bytes(bytes) = item { Some(&**bytes) } else { None });
            Arc::new(bytes.collect::<BinaryViewArray>())
        }
    )
}

/// Builds an array of `rows` copies of one value.
pub fn repeat(value: &Value, physical: PhysicalType, rows: usize) -> ArrayRef {
    gather(&from_values(std::slice::from_ref(value), physical), &vec![0; rows])
}

pub fn value_at(array: &dyn Array, physical: PhysicalType, row: usize) -> Value {
    if array.is_null(row) {
        return Value::Null;
    }
    match_native!(physical, T => values::<T>(array)[row].to_value(),
        PhysicalType::Bool => Value::Boolean(array.as_boolean().value(row)),
        PhysicalType::Bytes => Value::Bytes(array.as_binary_view().value(row).into()),
    )
}

/// Like [`value_at`], for many rows of one array, whose type is then looked up only once.
pub fn value_reader(array: &ArrayRef, physical: PhysicalType) -> Box<dyn Fn(usize) -> Value> {
    match_native!(physical, T => {
            let array = array.as_primitive::<<T as Native>::Arrow>().clone();
            Box::new(move |row| if array.is_null(row) { Value::Null } else { array.value(row).to_value() })
        },
        _ => {
            let array = array.clone();
            Box::new(move |row| value_at(&array, physical, row))
        }
    )
}
