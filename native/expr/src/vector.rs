//! The input and output types of kernels, and loops that apply a function to fixed-width values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_plan::{DataType, Value};
use bellows_vector::{Native, from_values, gather, primitive, values};

/// A flat column, or a constant: one value that stands for every row.
///
/// A kernel whose arguments are all constant is called with one row. So a unary kernel can ignore
/// constants: its argument's array is always as long as its result.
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

    /// Returns an array with a value for every row, repeating a constant.
    pub fn to_array(&self, rows: usize) -> ArrayRef {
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

    /// Returns a function from a row's number to its value. A null row's value is arbitrary.
    pub fn reader<T: Native>(&self) -> impl Fn(usize) -> T + Copy {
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
    pub fn valid_rows(&self, rows: usize) -> BooleanBuffer {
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

/// A kernel's values, and the rows that it failed on.
pub struct KernelOutput {
    pub array: ArrayRef,
    /// The rows with no result. The function's `OnFailure` says whether they become null, throw or
    /// are deferred.
    pub failed: Option<BooleanBuffer>,
}

impl From<ArrayRef> for KernelOutput {
    fn from(array: ArrayRef) -> Self {
        Self { array, failed: None }
    }
}

/// Applies `f` to every row. `f` also receives the arbitrary values of null rows, and must not
/// panic on them.
pub fn map1<A: Native, R: Native>(arg: &Vector, f: impl Fn(A) -> R) -> KernelOutput {
    primitive(arg.values().iter().map(|&a| f(a)).collect::<Vec<_>>(), arg.array.nulls().cloned())
        .into()
}

/// Like [`map1`], but fails on the rows where `f` returns `None`.
pub fn try_map1<A: Native, R: Native>(arg: &Vector, f: impl Fn(A) -> Option<R>) -> KernelOutput {
    collect_fallible(arg.values().iter().map(|&a| f(a)), arg.array.nulls().cloned())
}

/// Like [`map1`], for two arguments.
pub fn map2<T: Native, R: Native>(
    args: &[Vector],
    rows: usize,
    f: impl Fn(T, T) -> R,
) -> KernelOutput {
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
) -> KernelOutput {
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
) -> KernelOutput {
    let mut failed = vec![false; results.len()];
    let results = results.zip(&mut failed).map(|(result, failed)| {
        *failed = result.is_none();
        result.unwrap_or_default()
    });
    let results: Vec<R> = results.collect();
    // Unlike `any`, a fold has no early exit, so it can be vectorised.
    let failed = failed.iter().fold(false, |any, failed| any | failed).then(|| {
        let failed = BooleanBuffer::collect_bool(failed.len(), |row| failed[row]);
        nulls.as_ref().map_or_else(|| failed.clone(), |nulls| &failed & nulls.inner())
    });
    KernelOutput { array: primitive(results, nulls), failed }
}
