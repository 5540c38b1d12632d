//! Conversions between arrays and single values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BinaryViewArray, BooleanArray};
use arrow_buffer::NullBuffer;
use bellows_plan::{Physical, Value};

use crate::{Native, gather, match_native, primitive, values};

/// The Arrow type of the arrays that have the given physical layout.
pub fn arrow_type(physical: Physical) -> arrow_schema::DataType {
    match_native!(physical, T => <T as Native>::Arrow::DATA_TYPE,
        Physical::Bool => arrow_schema::DataType::Boolean,
        Physical::Bytes => arrow_schema::DataType::BinaryView,
    )
}

pub fn from_values(items: &[Value], physical: Physical) -> ArrayRef {
    let nulls = items
        .iter()
        .any(Value::is_null)
        .then(|| items.iter().map(|item| !item.is_null()).collect::<NullBuffer>());
    match_native!(physical, T => primitive(items.iter().map(T::from_value).collect::<Vec<_>>(), nulls),
        Physical::Bool => {
            Arc::new(BooleanArray::new(items.iter().map(|item| *item == Value::Boolean(true)).collect(), nulls))
        }
        Physical::Bytes => {
            let bytes = items.iter().map(|item| if let Value::Bytes(bytes) = item { Some(&**bytes) } else { None });
            Arc::new(bytes.collect::<BinaryViewArray>())
        }
    )
}

/// Builds an array of `rows` copies of one value.
pub fn repeat(value: &Value, physical: Physical, rows: usize) -> ArrayRef {
    gather(&from_values(std::slice::from_ref(value), physical), &vec![0; rows])
}

pub fn value_at(array: &dyn Array, physical: Physical, row: usize) -> Value {
    if array.is_null(row) {
        return Value::Null;
    }
    match_native!(physical, T => values::<T>(array)[row].to_value(),
        Physical::Bool => Value::Boolean(array.as_boolean().value(row)),
        Physical::Bytes => Value::Bytes(array.as_binary_view().value(row).into()),
    )
}
