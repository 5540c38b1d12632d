//! Measures strings and takes parts of them. A part shares the bytes of its string.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::BinaryViewArray;
use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_buffer::NullBuffer;
use bellows_plan::DataType;
use bellows_vector::primitive;

use super::{INLINE, reader, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::vector::{Computed, Vector, any_null};

pub const FUNCTIONS: &[Descriptor] = &[
    function("length", length),
    function("ltrim", ltrim),
    function("octet_length", octet_length),
    function("rtrim", rtrim),
    function("substring", substring),
    function("trim", trim),
];

fn measure(f: impl Fn(&[u8]) -> usize + Send + Sync + 'static) -> Function {
    Function::new(move |args, rows| {
        let lengths = args[0].array.as_binary_view().bytes_iter().map(|text| f(text) as i32);
        primitive(lengths.collect::<Vec<_>>(), args[0].nulls(rows)).into()
    })
}

pub fn length(signature: &Signature) -> Option<Function> {
    if signature.is(&[DataType::String], DataType::Int) {
        return Some(measure(utf8::length));
    }
    octet_length(signature)
}

pub fn octet_length(signature: &Signature) -> Option<Function> {
    let ([DataType::String | DataType::Binary], DataType::Int) = (signature.args, signature.result)
    else {
        return None;
    };
    Some(measure(<[u8]>::len))
}

/// Each row's part, as a range of its bytes.
fn parts(
    arg: &Vector,
    rows: usize,
    nulls: Option<NullBuffer>,
    part: impl Fn(usize, &[u8]) -> Range<usize>,
) -> Computed {
    let array = arg.array.as_binary_view();
    let mut is_shared = false;
    let views = (0..rows).map(|row| {
        let (view, text) = (array.views()[arg.index(row)], array.value(arg.index(row)));
        let range = part(row, text);
        if text.len() <= INLINE {
            let bytes = (view >> 32 >> (8 * range.start)) & ((1 << (8 * range.len())) - 1);
            return bytes << 32 | range.len() as u128;
        }
        is_shared |= range.len() > INLINE;
        let offset = (view >> 96) as u32 + range.start as u32;
        make_view(&text[range], (view >> 64) as u32, offset)
    });
    let views: Vec<u128> = views.collect();
    let buffers = if is_shared { array.data_buffers().to_vec() } else { Vec::new() };
    Computed { array: Arc::new(BinaryViewArray::new(views.into(), buffers, nulls)), failed: None }
}

/// Positions count from one or, if negative, from the end. What lies before the start still
/// counts towards the length.
#[inline]
fn span(position: i32, count: i32, length: impl FnOnce() -> usize) -> (usize, usize) {
    let start = match i64::from(position) {
        position @ ..0 => length() as i64 + position,
        position => (position - 1).max(0),
    };
    (start.max(0) as usize, (start + i64::from(count) - start.max(0)).max(0) as usize)
}

#[inline]
fn substring_of_text(text: &[u8], position: i32, count: i32) -> Range<usize> {
    let (skipped, taken) = span(position, count, || utf8::length(text));
    let start = utf8::offset(text, skipped);
    start..start + utf8::offset(&text[start..], taken)
}

/// Strings only: Spark's arithmetic for binary values overflows in ways of its own.
pub fn substring(signature: &Signature) -> Option<Function> {
    signature
        .is(&[DataType::String, DataType::Int, DataType::Int], DataType::String)
        .then_some(())?;
    Some(Function::new(|args, rows| {
        let nulls = any_null(args, rows);
        match (args[1].values::<i32>(), args[2].values::<i32>()) {
            (&[position], &[count]) => {
                parts(&args[0], rows, nulls, |_, text| substring_of_text(text, position, count))
            }
            (positions, counts) => parts(&args[0], rows, nulls, |row, text| {
                substring_of_text(text, positions[args[1].index(row)], counts[args[2].index(row)])
            }),
        }
    }))
}

/// The second argument, if any, holds the characters to remove. Otherwise only U+0020 is.
fn trim_ends(signature: &Signature, left: bool, right: bool) -> Option<Function> {
    if signature.is(&[DataType::String], DataType::String) {
        return Some(Function::new(move |args, rows| {
            parts(&args[0], rows, args[0].nulls(rows), |_, text| {
                let is_space = |byte: &&u8| **byte == b' ';
                let start = if left { text.iter().take_while(is_space).count() } else { 0 };
                let dropped =
                    if right { text[start..].iter().rev().take_while(is_space).count() } else { 0 };
                start..text.len() - dropped
            })
        }));
    }
    signature.is(&[DataType::String, DataType::String], DataType::String).then_some(())?;
    Some(Function::new(move |args, rows| {
        let removed = reader(&args[1]);
        parts(&args[0], rows, any_null(args, rows), |row, text| {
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
