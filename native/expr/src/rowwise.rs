//! Loops that build a kernel's output by calling a closure with each row's number.
//!
//! The closure is not called on null rows. It returns `None` if the row fails. Where its type is
//! `Option<Option<T>>`, `Some(None)` makes the row null.

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use bellows_vector::{Native, build, gather_nullable, pack_bits, primitive};

use crate::fault::nullify;
use crate::vector::{KernelOutput, boolean};

/// Returned by the closure of [`bytes`] when it has written the row's value.
pub const WRITTEN: Option<bool> = Some(true);
/// Returned by the closure of [`bytes`] to make the row null.
pub const NULL: Option<bool> = Some(false);

/// One byte for each row, marking the rows that came out null (index 0) and the rows that failed
/// (index 1). Each vector stays empty until it has a mark.
#[derive(Default)]
struct RowMarks([Vec<u8>; 2]);

impl RowMarks {
    /// Marks `row` if `result` is a null or a failure, and returns the value if there is one.
    #[inline]
    fn record<T>(&mut self, row: usize, rows: usize, result: Option<Option<T>>) -> Option<T> {
        if let None | Some(None) = result {
            let marks = &mut self.0[usize::from(result.is_none())];
            marks.resize(rows, 0);
            marks[row] = 1;
        }
        result.flatten()
    }

    fn apply(self, array: ArrayRef) -> KernelOutput {
        let [nulls, failed] = self.0.map(|marks| (!marks.is_empty()).then(|| pack_bits(&marks)));
        KernelOutput { array: nulls.map_or(array.clone(), |nulls| nullify(&array, nulls)), failed }
    }
}

fn collect<T: Default>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    mut f: impl FnMut(usize) -> Option<Option<T>>,
) -> (Vec<T>, RowMarks) {
    let mut row_marks = RowMarks::default();
    let values = (0..rows).map(|row| match nulls {
        Some(nulls) if nulls.is_null(row) => T::default(),
        _ => row_marks.record(row, rows, f(row)).unwrap_or_default(),
    });
    (values.collect(), row_marks)
}

/// Builds a numeric column, for a function that returns null only for null input.
pub fn numbers<T: Native>(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut f: impl FnMut(usize) -> Option<T>,
) -> KernelOutput {
    nullable_numbers(rows, nulls, |row| f(row).map(Some))
}

pub fn nullable_numbers<T: Native>(
    rows: usize,
    nulls: Option<NullBuffer>,
    f: impl FnMut(usize) -> Option<Option<T>>,
) -> KernelOutput {
    let (values, row_marks) = collect(rows, nulls.as_ref(), f);
    row_marks.apply(primitive(values, nulls))
}

pub fn booleans(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut f: impl FnMut(usize) -> Option<Option<bool>>,
) -> KernelOutput {
    let (values, row_marks) = collect(rows, nulls.as_ref(), |row| Some(f(row)?.map(u8::from)));
    row_marks.apply(boolean(pack_bits(&values), nulls))
}

/// Builds a variable-length column. `f` appends the row's value, and returns [`WRITTEN`], [`NULL`],
/// or `None` to fail.
pub fn bytes(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut f: impl FnMut(usize, &mut Vec<u8>) -> Option<bool>,
) -> KernelOutput {
    let mut row_marks = RowMarks::default();
    let array = build(rows, nulls, |row, out| {
        row_marks.record(row, rows, f(row, out).map(|is_written| is_written.then_some(())));
    });
    row_marks.apply(array)
}

/// Builds a column of values from `source`. `f` returns each row's index into `source`.
pub fn gathered(
    source: &ArrayRef,
    rows: usize,
    nulls: Option<NullBuffer>,
    mut f: impl FnMut(usize) -> Option<Option<usize>>,
) -> KernelOutput {
    let (indices, row_marks) =
        collect(rows, nulls.as_ref(), |row| Some(f(row)?.map(|index| index as i32)));
    // A failed row gathers index 0, which an empty source does not have.
    let nulls = if source.is_empty() { Some(NullBuffer::new_null(rows)) } else { nulls };
    row_marks.apply(gather_nullable(source, &indices, nulls.as_ref()))
}
