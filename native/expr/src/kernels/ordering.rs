//! Spark's equality and ordering of primitive values.

/// Spark SQL's equality and order: NaN equals itself and is greater than every number, and -0.0
/// equals 0.0.
pub trait SqlOrd: Copy {
    fn sql_eq(self, other: Self) -> bool;
    fn sql_lt(self, other: Self) -> bool;
}

macro_rules! natural_order {
    ($($T:ty),*) => {$(
        impl SqlOrd for $T {
            fn sql_eq(self, other: Self) -> bool {
                self == other
            }

            fn sql_lt(self, other: Self) -> bool {
                self.cmp(&other).is_lt()
            }
        }
    )*};
}

macro_rules! floating_order {
    ($($T:ty),*) => {$(
        impl SqlOrd for $T {
            fn sql_eq(self, other: Self) -> bool {
                (self == other) | (self.is_nan() & other.is_nan())
            }

            fn sql_lt(self, other: Self) -> bool {
                (self < other) | (!self.is_nan() & other.is_nan())
            }
        }
    )*};
}

natural_order!(bool, i8, i16, i32, i64, i128, &[u8]);
floating_order!(f32, f64);
