//! Functions of strings, and the loops that turn a row function on bytes into a kernel.

pub mod compose;
pub mod like;
pub mod search;
pub mod slice;
mod utf8;

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

use crate::vector::{Computed, Vector, boolean};

/// The longest string that a view holds in itself.
pub const INLINE: usize = 12;

/// Each row's bytes. Those of a null row are arbitrary.
pub fn reader<'a>(vector: &'a Vector) -> impl Fn(usize) -> &'a [u8] {
    let array = vector.array.as_binary_view();
    move |row| array.value(vector.index(row))
}

/// Makes a string array by having `write` append each row that is not null.
pub fn build(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) -> ArrayRef {
    // A view's offset has 32 bits.
    const MAX_BUFFER: usize = 1 << 30;
    let (mut full, mut data) = (Vec::new(), Vec::new());
    let views = (0..rows).map(|row| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return 0;
        }
        if data.len() > MAX_BUFFER {
            full.push(Buffer::from_vec(std::mem::take(&mut data)));
        }
        let start = data.len();
        write(row, &mut data);
        let view = make_view(&data[start..], full.len() as u32, start as u32);
        if data.len() - start <= INLINE {
            data.truncate(start);
        }
        view
    });
    let views: Vec<u128> = views.collect();
    if !data.is_empty() {
        full.push(Buffer::from_vec(data));
    }
    Arc::new(BinaryViewArray::new(views.into(), full, nulls))
}

/// Applies a predicate to every row.
fn test(arg: &Vector, rows: usize, f: impl Fn(&[u8]) -> bool) -> Computed {
    let text = reader(arg);
    boolean(BooleanBuffer::collect_bool(rows, |row| f(text(row))), arg.nulls(rows)).into()
}
