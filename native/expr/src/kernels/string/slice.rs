//! String lengths, `substring` and trimming. A substring shares the buffer of its input.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::BinaryViewArray;
use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_buffer::NullBuffer;
use bellows_plan::DataType;
use bellows_vector::primitive;

use super::{MAX_INLINE_BYTES, bytes_reader, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::vector::{KernelOutput, Vector, any_null};

pub const FUNCTIONS: &[Descriptor] = &[
    function("length", length),
    function("ltrim", ltrim),
    function("octet_length", octet_length),
    function("rtrim", rtrim),
    function("substring", substring),
    function("trim", trim),
];

fn length_kernel(f: impl Fn(&[u8]) -> usize + Send + Sync + 'static) -> Function {
    Function::new(move |args, rows| {
        let lengths = args[0].array.as_binary_view().bytes_iter().map(|text| f(text) as i32);
        primitive(lengths.collect::<Vec<_>>(), args[0].nulls(rows)).into()
    })
}

pub fn length(signature: &Signature) -> Option<Function> {
    if signature.has_types(&[DataType::String], DataType::Int) {
        return Some(length_kernel(utf8::length));
    }
    octet_length(signature)
}

pub fn octet_length(signature: &Signature) -> Option<Function> {
    let ([DataType::String | DataType::Binary], DataType::Int) = (signature.args, signature.result)
    else {
        return None;
    };
    Some(length_kernel(<[u8]>::len))
}

/// Builds a column of substrings without copying any buffer. `part` returns the byte range to keep
/// of each row's string.
fn substrings(
    arg: &Vector,
    rows: usize,
    nulls: Option<NullBuffer>,
    part: impl Fn(usize, &[u8]) -> Range<usize>,
) -> KernelOutput {
    let array = arg.array.as_binary_view();
    let mut needs_buffers = false;
    let views = (0..rows).map(|row| {
        let (view, text) = (array.views()[arg.index(row)], array.value(arg.index(row)));
        let range = part(row, text);
        // From its low bits up, a view holds a 32-bit length and then either the inline bytes, or a
        // prefix, a buffer index and an offset of 32 bits each.
        if text.len() <= MAX_INLINE_BYTES {
            let bytes = (view >> 32 >> (8 * range.start)) & ((1 << (8 * range.len())) - 1);
            return bytes << 32 | range.len() as u128;
        }
        needs_buffers |= range.len() > MAX_INLINE_BYTES;
        let offset = (view >> 96) as u32 + range.start as u32;
        make_view(&text[range], (view >> 64) as u32, offset)
    });
    let views: Vec<u128> = views.collect();
    let buffers = if needs_buffers { array.data_buffers().to_vec() } else { Vec::new() };
    KernelOutput {
        array: Arc::new(BinaryViewArray::new(views.into(), buffers, nulls)),
        failed: None,
    }
}

/// Converts the arguments of `substring` to the numbers of characters to skip and to take.
/// `position` is one-based, and counts from the end if negative. Positions before the start of the
/// string still use up `count`.
#[inline]
fn skip_and_take(position: i32, count: i32, length: impl FnOnce() -> usize) -> (usize, usize) {
    let start = match i64::from(position) {
        position @ ..0 => length() as i64 + position,
        position => (position - 1).max(0),
    };
    (start.max(0) as usize, (start + i64::from(count) - start.max(0)).max(0) as usize)
}

#[inline]
fn substring_of_text(text: &[u8], position: i32, count: i32) -> Range<usize> {
    let (skipped, taken) = skip_and_take(position, count, || utf8::length(text));
    let start = utf8::offset(text, skipped);
    start..start + utf8::offset(&text[start..], taken)
}

/// Binds strings only. For binary values, Spark's index arithmetic overflows differently.
pub fn substring(signature: &Signature) -> Option<Function> {
    signature
        .has_types(&[DataType::String, DataType::Int, DataType::Int], DataType::String)
        .then_some(())?;
    Some(Function::new(|args, rows| {
        let nulls = any_null(args, rows);
        match (args[1].values::<i32>(), args[2].values::<i32>()) {
            // The usual case: the position and the count are constants.
            (&[position], &[count]) => substrings(&args[0], rows, nulls, |_, text| {
                substring_of_text(text, position, count)
            }),
            (positions, counts) => substrings(&args[0], rows, nulls, |row, text| {
                substring_of_text(text, positions[args[1].index(row)], counts[args[2].index(row)])
            }),
        }
    }))
}

/// Trims the `left` end, the `right` end or both. The second argument, if any, holds the characters
/// to remove. Without it, only spaces (U+0020) are removed.
fn trim_ends(signature: &Signature, left: bool, right: bool) -> Option<Function> {
    if signature.has_types(&[DataType::String], DataType::String) {
        return Some(Function::new(move |args, rows| {
            substrings(&args[0], rows, args[0].nulls(rows), |_, text| {
                let is_space = |byte: &&u8| **byte == b' ';
                let start = if left { text.iter().take_while(is_space).count() } else { 0 };
                let dropped =
                    if right { text[start..].iter().rev().take_while(is_space).count() } else { 0 };
                start..text.len() - dropped
            })
        }));
    }
    signature.has_types(&[DataType::String, DataType::String], DataType::String).then_some(())?;
    Some(Function::new(move |args, rows| {
        let removed = bytes_reader(&args[1]);
        substrings(&args[0], rows, any_null(args, rows), |row, text| {
            let is_removed =
                |char: &[u8]| removed(row).windows(char.len()).any(|window| window == char);
            let start = utf8::chars(text)
                .take_while(|char| left && is_removed(char))
                .map(<[u8]>::len)
                .sum();
            let dropped = utf8::chars(&text[start..])
                .fold(0, |run, char| if right && is_removed(char) { run + char.len() } else { 0 });
            start..text.len() - dropped
        })
    }))
}

pub fn trim(signature: &Signature) -> Option<Function> {
    trim_ends(signature, true, true)
}

pub fn ltrim(signature: &Signature) -> Option<Function> {
    trim_ends(signature, true, false)
}

pub fn rtrim(signature: &Signature) -> Option<Function> {
    trim_ends(signature, false, true)
}
