//! Typed access to fixed-width arrays, and dispatch from a physical layout to its Rust type.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use bellows_plan::Value;

/// The Rust type of a fixed-width layout.
pub trait Native: ArrowNativeType + bytemuck::Pod {
    type Arrow: ArrowPrimitiveType<Native = Self>;

    /// Converts a value to this type. Null becomes zero.
    fn from_value(value: &Value) -> Self;
    fn to_value(self) -> Value;
}

macro_rules! native {
    ($($native:ty: $arrow:ty, $variant:ident;)*) => {$(
        impl Native for $native {
            type Arrow = $arrow;

            fn from_value(value: &Value) -> Self {
                if let Value::$variant(value) = value { *value as Self } else { Self::default() }
            }

            fn to_value(self) -> Value {
                Value::$variant(self.into())
            }
        }
    )*};
}

native! {
    i8: Int8Type, Integer;
    i16: Int16Type, Integer;
    i32: Int32Type, Integer;
    i64: Int64Type, Integer;
    i128: Decimal128Type, Integer;
    f32: Float32Type, Floating;
    f64: Float64Type, Floating;
}

/// The values of a fixed-width array. The value at a null row is arbitrary.
pub fn values<T: Native>(array: &dyn Array) -> &[T] {
    array.as_primitive::<T::Arrow>().values()
}

/// Builds a fixed-width array.
pub fn primitive<T: Native>(
    values: impl Into<ScalarBuffer<T>>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T::Arrow>::new(values.into(), nulls))
}

/// Matches on a `PhysicalType`. The first arm handles every fixed-width layout, with `$T` as its
/// [`Native`] type. The remaining arms must handle `Bool` and `Bytes`.
///
/// ```
/// # use bellows_plan::PhysicalType;
/// let width = bellows_vector::match_native!(PhysicalType::I32, T => size_of::<T>(), _ => 0);
/// assert_eq!(width, 4);
/// ```
#[macro_export]
macro_rules! match_native {
    ($physical:expr, $T:ident => $body:expr, $($rest:tt)*) => {
        match $physical {
            bellows_plan::PhysicalType::I8 => { type $T = i8; $body }
            bellows_plan::PhysicalType::I16 => { type $T = i16; $body }
            bellows_plan::PhysicalType::I32 => { type $T = i32; $body }
            bellows_plan::PhysicalType::I64 => { type $T = i64; $body }
            bellows_plan::PhysicalType::I128 => { type $T = i128; $body }
            bellows_plan::PhysicalType::F32 => { type $T = f32; $body }
            bellows_plan::PhysicalType::F64 => { type $T = f64; $body }
            $($rest)*
        }
    };
}

/// Maps a double to an integer that sorts as the double does in Spark: `-0.0` equals `0.0`, and NaN
/// is greater than every other value.
#[inline]
pub fn double_sort_key(value: f64) -> i64 {
    // Adding zero turns `-0.0` into `0.0`.
    let bits = if value.is_nan() { i64::MAX } else { (value + 0.0).to_bits() as i64 };
    // A negative double's bits grow with its magnitude, so flip all but the sign bit.
    bits ^ ((bits >> 63) & i64::MAX)
}

/// Like [`primitive`], but takes the values from an iterator.
pub fn collect_array<T: Native>(
    values: impl Iterator<Item = T>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    primitive(values.collect::<Vec<T>>(), nulls)
}
