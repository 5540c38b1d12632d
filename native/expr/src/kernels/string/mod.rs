//! String functions, and helpers that build a kernel from a function of one row's bytes.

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
use crate::vector::{KernelOutput, Vector, any_null, boolean};

/// The longest string that an Arrow view stores inline.
pub const MAX_INLINE_BYTES: usize = 12;

/// Returns a function from a row's number to its bytes. A null row's bytes are arbitrary.
pub fn bytes_reader<'a>(vector: &'a Vector) -> impl Fn(usize) -> &'a [u8] {
    let array = vector.array.as_binary_view();
    move |row| array.value(vector.index(row))
}

/// Applies a predicate to every row's bytes.
fn test_bytes(arg: &Vector, rows: usize, f: impl Fn(&[u8]) -> bool) -> KernelOutput {
    let text = bytes_reader(arg);
    boolean(BooleanBuffer::collect_bool(rows, |row| f(text(row))), arg.nulls(rows)).into()
}

/// Builds a kernel that maps the first argument's bytes to new bytes. Any other arguments must be
/// non-null literals that the binder has read. `f` returns the same values as in
/// [`rowwise::bytes`].
pub fn map_bytes(
    f: impl Fn(&[u8], &mut Vec<u8>) -> Option<bool> + Send + Sync + 'static,
) -> Function {
    Function::new(move |args, rows| {
        let text = bytes_reader(&args[0]);
        rowwise::bytes(rows, any_null(args, rows), |row, out| f(text(row), out))
    })
}

/// Like [`map_bytes`], for a function that splits the bytes into an array of strings.
pub fn split_bytes(
    f: impl for<'a> Fn(&'a [u8], &mut Vec<&'a [u8]>) -> Option<()> + Send + Sync + 'static,
) -> Function {
    Function::new(move |args, rows| {
        let (text, mut pieces) = (bytes_reader(&args[0]), Vec::new());
        rowwise::bytes(rows, any_null(args, rows), |row, out| {
            pieces.clear();
            f(text(row), &mut pieces)?;
            write_strings(&pieces, out);
            rowwise::WRITTEN
        })
    })
}
