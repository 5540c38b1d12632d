//! What kernels take and return, and the loops that turn a row function into a kernel.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_plan::{DataType, Value};
use bellows_vector::{Native, from_values, gather, primitive, values};

/// A column, or one value that stands for every row.
///
/// A kernel whose arguments are all constant is called with one row, so the only argument of a
/// unary kernel is as long as its result.
#[derive(Debug, Clone)]
pub struct Vector {
    /// One row long if `constant`.
    pub array: ArrayRef,
    pub constant: bool,
}

impl Vector {
    pub fn column(array: ArrayRef) -> Self {
        Self { array, constant: false }
    }

    pub fn null(data_type: &DataType) -> Self {
        Self { array: from_values(&[Value::Null], data_type.physical()), constant: true }
    }

    /// The array with a value for each of the rows.
    pub fn full(&self, rows: usize) -> ArrayRef {
        self.clone().into_array(rows)
    }

    /// The index in `array` of a row.
    pub fn index(&self, row: usize) -> usize {
        if self.constant { 0 } else { row }
    }

    pub fn is_valid(&self, row: usize) -> bool {
        self.array.is_valid(self.index(row))
    }

    pub fn values<T: Native>(&self) -> &[T] {
        values(&self.array)
    }

    /// Each row's value. That of a null row is arbitrary.
    pub fn at<T: Native>(&self) -> impl Fn(usize) -> T + Copy {
        let values = self.values::<T>();
        move |row| values[self.index(row)]
    }

    pub fn nulls(&self, rows: usize) -> Option<NullBuffer> {
        if self.constant {
            self.array.is_null(0).then(|| NullBuffer::new_null(rows))
        } else {
            self.array.nulls().cloned()
        }
    }

    /// The rows that are not null.
    pub fn valid(&self, rows: usize) -> BooleanBuffer {
        self.nulls(rows).map_or_else(|| BooleanBuffer::new_set(rows), NullBuffer::into_inner)
    }

    /// The rows of a boolean vector that hold `wanted`.
    pub fn rows_that_are(&self, wanted: bool, rows: usize) -> BooleanBuffer {
        let array = self.clone().into_array(rows);
        let bits = array.as_boolean().values();
        let bits = if wanted { bits.clone() } else { !bits };
        array.nulls().map_or_else(|| bits.clone(), |nulls| &bits & nulls.inner())
    }

    pub fn into_array(self, rows: usize) -> ArrayRef {
        if self.constant { gather(&self.array, &vec![0; rows]) } else { self.array }
    }
}

/// The rows on which any of `args` is null.
pub fn any_null(args: &[Vector], rows: usize) -> Option<NullBuffer> {
    args.iter().fold(None, |nulls, arg| NullBuffer::union(nulls.as_ref(), arg.nulls(rows).as_ref()))
}

pub fn boolean(bits: BooleanBuffer, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(BooleanArray::new(bits, nulls))
}

/// A kernel's result.
pub struct Computed {
    pub array: ArrayRef,
    /// Rows with no result. They become null or an error, as the function's `OnFailure` says.
    pub failed: Option<BooleanBuffer>,
}

impl From<ArrayRef> for Computed {
    fn from(array: ArrayRef) -> Self {
        Self { array, failed: None }
    }
}

/// Applies `f` to every row. It also sees the arbitrary values of null rows, and must not panic.
pub fn map1<A: Native, R: Native>(arg: &Vector, f: impl Fn(A) -> R) -> Computed {
    primitive(arg.values().iter().map(|&a| f(a)).collect::<Vec<_>>(), arg.array.nulls().cloned())
        .into()
}

/// Like [`map1`], failing on the rows where `f` gives `None`.
pub fn try_map1<A: Native, R: Native>(arg: &Vector, f: impl Fn(A) -> Option<R>) -> Computed {
    collect_fallible(arg.values().iter().map(|&a| f(a)), arg.array.nulls().cloned())
}

/// Like [`map1`], for two arguments.
pub fn map2<T: Native, R: Native>(args: &[Vector], rows: usize, f: impl Fn(T, T) -> R) -> Computed {
    let results: Vec<R> = match (args[0].values::<T>(), args[1].values::<T>()) {
        (left, &[right]) => left.iter().map(|&left| f(left, right)).collect(),
        (&[left], right) => right.iter().map(|&right| f(left, right)).collect(),
        (left, right) => left.iter().zip(right).map(|(&left, &right)| f(left, right)).collect(),
    };
    primitive(results, any_null(args, rows)).into()
}

/// Like [`try_map1`], for two arguments.
pub fn try_map2<T: Native, R: Native>(
    args: &[Vector],
    rows: usize,
    f: impl Fn(T, T) -> Option<R>,
) -> Computed {
    let nulls = any_null(args, rows);
    match (args[0].values::<T>(), args[1].values::<T>()) {
        (left, &[right]) => collect_fallible(left.iter().map(|&left| f(left, right)), nulls),
        (&[left], right) => collect_fallible(right.iter().map(|&right| f(left, right)), nulls),
        (left, right) => {
            collect_fallible(left.iter().zip(right).map(|(&left, &right)| f(left, right)), nulls)
        }
    }
}

/// Collects one result per row. `None` is a failure unless the row is in `nulls`.
pub fn collect_fallible<R: Native>(
    results: impl ExactSizeIterator<Item = Option<R>>,
    nulls: Option<NullBuffer>,
) -> Computed {
    let mut failed = vec![false; results.len()];
    let results = results.zip(&mut failed).map(|(result, failed)| {
        *failed = result.is_none();
        result.unwrap_or_default()
    });
    let results: Vec<R> = results.collect();
    let failed = failed.iter().fold(false, |any, failed| any | failed).then(|| {
        let failed = BooleanBuffer::collect_bool(failed.len(), |row| failed[row]);
        nulls.as_ref().map_or_else(|| failed.clone(), |nulls| &failed & nulls.inner())
    });
    Computed { array: primitive(results, nulls), failed }
}
