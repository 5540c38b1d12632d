//! Functions of strings, and the loops that turn a row function on bytes into a kernel.

pub mod compose;
pub mod encode;
pub mod like;
pub mod locate;
pub mod rewrite;
pub mod search;
pub mod slice;
pub mod utf8;

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
pub use bellows_vector::build;
use bellows_vector::nested::write_strings;

use crate::function::Function;
use crate::rowwise;
use crate::vector::{Computed, Vector, any_null, boolean};

/// The longest string that a view holds in itself.
pub const INLINE: usize = 12;

/// Each row's bytes. Those of a null row are arbitrary.
pub fn reader<'a>(vector: &'a Vector) -> impl Fn(usize) -> &'a [u8] {
    let array = vector.array.as_binary_view();
    move |row| array.value(vector.index(row))
}

/// Applies a predicate to every row.
fn test(arg: &Vector, rows: usize, f: impl Fn(&[u8]) -> bool) -> Computed {
    let text = reader(arg);
    boolean(BooleanBuffer::collect_bool(rows, |row| f(text(row))), arg.nulls(rows)).into()
}

/// A function of the first argument's bytes, whose other arguments are literals and not null.
pub fn rewriting(
    f: impl Fn(&[u8], &mut Vec<u8>) -> Option<bool> + Send + Sync + 'static,
) -> Function {
    Function::new(move |args, rows| {
        let text = reader(&args[0]);
        rowwise::bytes(rows, any_null(args, rows), |row, out| f(text(row), out))
    })
}

/// Like [`rewriting`], for one that cuts the bytes into an array of pieces.
pub fn cutting(
    f: impl for<'a> Fn(&'a [u8], &mut Vec<&'a [u8]>) -> Option<()> + Send + Sync + 'static,
) -> Function {
    Function::new(move |args, rows| {
        let (text, mut pieces) = (reader(&args[0]), Vec::new());
        rowwise::bytes(rows, any_null(args, rows), |row, out| {
            pieces.clear();
            f(text(row), &mut pieces)?;
            write_strings(&pieces, out);
            rowwise::WRITTEN
        })
    })
}
