//! Turns a function of a row's number into a kernel. It is not called on null rows, and `None` from
//! it is a failure.

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use bellows_vector::{Native, build, gather_nullable, pack_bits, primitive};

use crate::fault::nullify;
use crate::vector::{Computed, boolean};

/// What a function that writes bytes returns.
pub const WRITTEN: Option<bool> = Some(true);
pub const NULL: Option<bool> = Some(false);

/// Rows that turned out null, and rows that failed.
#[derive(Default)]
struct Exceptions([Vec<u8>; 2]);

impl Exceptions {
    #[inline]
    fn take<T>(&mut self, row: usize, rows: usize, result: Option<Option<T>>) -> Option<T> {
        if let None | Some(None) = result {
            let marks = &mut self.0[usize::from(result.is_none())];
            marks.resize(rows, 0);
            marks[row] = 1;
        }
        result.flatten()
    }

    fn apply(self, array: ArrayRef) -> Computed {
        let [nulls, failed] = self.0.map(|marks| (!marks.is_empty()).then(|| pack_bits(&marks)));
        Computed { array: nulls.map_or(array.clone(), |nulls| nullify(&array, nulls)), failed }
    }
}

fn collect<T: Default>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    mut f: impl FnMut(usize) -> Option<Option<T>>,
) -> (Vec<T>, Exceptions) {
    let mut exceptions = Exceptions::default();
    let values = (0..rows).map(|row| match nulls {
        Some(nulls) if nulls.is_null(row) => T::default(),
        _ => exceptions.take(row, rows, f(row)).unwrap_or_default(),
    });
    (values.collect(), exceptions)
}

pub fn numbers<T: Native>(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut f: impl FnMut(usize) -> Option<T>,
) -> Computed {
    nullable_numbers(rows, nulls, |row| f(row).map(Some))
}

pub fn nullable_numbers<T: Native>(
    rows: usize,
    nulls: Option<NullBuffer>,
    f: impl FnMut(usize) -> Option<Option<T>>,
) -> Computed {
    let (values, exceptions) = collect(rows, nulls.as_ref(), f);
    exceptions.apply(primitive(values, nulls))
}

pub fn truths(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut f: impl FnMut(usize) -> Option<Option<bool>>,
) -> Computed {
    let (values, exceptions) = collect(rows, nulls.as_ref(), |row| Some(f(row)?.map(u8::from)));
    exceptions.apply(boolean(pack_bits(&values), nulls))
}

/// `f` appends the row's value, and returns [`WRITTEN`] or [`NULL`].
pub fn bytes(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut f: impl FnMut(usize, &mut Vec<u8>) -> Option<bool>,
) -> Computed {
    let mut exceptions = Exceptions::default();
    let array = build(rows, nulls, |row, out| {
        exceptions.take(row, rows, f(row, out).map(|is_written| is_written.then_some(())));
    });
    exceptions.apply(array)
}

/// `f` gives an index into `source`.
pub fn picks(
    source: &ArrayRef,
    rows: usize,
    nulls: Option<NullBuffer>,
    mut f: impl FnMut(usize) -> Option<Option<usize>>,
) -> Computed {
    let (indices, exceptions) =
        collect(rows, nulls.as_ref(), |row| Some(f(row)?.map(|at| at as i32)));
    // An empty source has no row for a failed one to pick.
    let nulls = if source.is_empty() { Some(NullBuffer::new_null(rows)) } else { nulls };
    exceptions.apply(gather_nullable(source, &indices, nulls.as_ref()))
}
