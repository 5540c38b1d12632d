//! Functions that join, repeat, reverse and replace parts of strings.

use arrow_array::Array as _;
use arrow_array::cast::AsArray;
use bellows_memory::meter;
use bellows_plan::DataType::{Array, Int, String};
use bellows_vector::nested::Lists;
use memchr::memmem::Finder;

use super::{bytes_reader, map_bytes, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{ArgEvaluation, Function, Signature};
use crate::rowwise::{NULL, WRITTEN, bytes};
use crate::vector::any_null;

pub const FUNCTIONS: &[Descriptor] = &[
    function("concat_ws", concat_ws),
    function("elt", elt),
    function("empty2_null", empty_to_null),
    function("init_cap", init_cap),
    function("overlay", overlay),
    function("repeat", repeat),
    function("replace", replace),
    function("reverse", reverse),
    function("space", space),
    function("translate", translate),
];

/// The most bytes that `repeat` and `space` build for a row. Longer results are deferred, so that
/// Spark applies its own limits.
const MAX_REPEATED: usize = 1 << 28;

/// Appends `items` with `separator` between them.
pub fn append_joined<'a>(
    items: impl Iterator<Item = &'a [u8]>,
    separator: &[u8],
    out: &mut Vec<u8>,
) {
    items.enumerate().for_each(|(index, item)| {
        out.extend_from_slice(if index == 0 { &[] } else { separator });
        out.extend_from_slice(item);
    });
}

/// Joins strings and arrays of strings, and skips nulls.
fn concat_ws(signature: &Signature) -> Option<Function> {
    let ([String, items @ ..], String) = (signature.args, signature.result) else { return None };
    items.iter().all(|item| *item == String || *item == Array(String.into())).then_some(())?;
    let is_array: Vec<bool> = items.iter().map(|item| *item != String).collect();
    let function = Function::evaluating(ArgEvaluation::All, move |args, rows| {
        let lists = args[1..]
            .iter()
            .zip(&is_array)
            .map(|(arg, is_array)| is_array.then(|| Lists::of_arrays(&arg.array, &String)));
        let (lists, separator): (Vec<_>, _) = (lists.collect(), bytes_reader(&args[0]));
        let sources = args[1..].iter().zip(&lists).map(|(arg, lists)| {
            (
                arg,
                lists,
                lists.as_ref().map_or(&arg.array, |lists| &lists.elements).as_binary_view(),
            )
        });
        let sources: Vec<_> = sources.collect();
        bytes(rows, args[0].nulls(rows), |row, out| {
            let items = sources.iter().flat_map(|&(arg, lists, strings)| {
                let indices = lists.as_ref().map_or(arg.index(row)..arg.index(row) + 1, |lists| {
                    lists.range(arg.index(row))
                });
                indices.filter(|&index| strings.is_valid(index)).map(|index| strings.value(index))
            });
            append_joined(items, separator(row), out);
            WRITTEN
        })
    });
    Some(function.deferring().spark_throws_if(false))
}

/// The first argument is a one-based index into the others, so it is also an index into `args`. Out
/// of range, the result is null, or in ANSI mode the row is deferred for Spark to throw.
fn elt(signature: &Signature) -> Option<Function> {
    let ([Int, items @ ..], String) = (signature.args, signature.result) else { return None };
    items.iter().all(|item| *item == String).then_some(())?;
    let out_of_range = NULL.filter(|_| !signature.is_ansi());
    let function = Function::evaluating(ArgEvaluation::All, move |args, rows| {
        let index = args[0].reader::<i32>();
        bytes(rows, args[0].nulls(rows), |row, out| {
            let Some(item) = args.get(index(row) as usize).filter(|_| index(row) > 0) else {
                return out_of_range;
            };
            out.extend_from_slice(bytes_reader(item)(row));
            Some(item.is_valid(row))
        })
    });
    Some(function.deferring().spark_throws_if(signature.is_ansi()))
}

fn empty_to_null(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String], String)?;
    Some(map_bytes(|text, out| {
        out.extend_from_slice(text);
        Some(!text.is_empty())
    }))
}

/// Only a space separates words. Non-ASCII rows are deferred.
fn init_cap(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String], String)?;
    // These languages have case rules of their own.
    signature.option("user.language").filter(|language| !["az", "lt", "tr"].contains(language))?;
    let function = map_bytes(|text, out| {
        let previous = [b' '].iter().chain(text);
        out.extend(text.iter().zip(previous).map(|(byte, previous)| match previous {
            b' ' => byte.to_ascii_uppercase(),
            _ => byte.to_ascii_lowercase(),
        }));
        WRITTEN.filter(|_| text.is_ascii())
    });
    Some(function.deferring().spark_throws_if(false))
}

/// A negative length means the length of the replacement.
fn overlay(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String, String, Int, Int], String)?;
    let function = Function::new(|args, rows| {
        let (text, replacement) = (bytes_reader(&args[0]), bytes_reader(&args[1]));
        let (position, length) = (args[2].reader::<i32>(), args[3].reader::<i32>());
        bytes(rows, any_null(args, rows), |row, out| {
            let (text, replacement) = (utf8::valid(text(row))?, replacement(row));
            let length =
                if length(row) < 0 { utf8::length(replacement) as i32 } else { length(row) };
            let end = position(row).checked_add(length).filter(|_| position(row) > 0)?;
            out.extend_from_slice(&text[..utf8::offset(text, position(row) as usize - 1)]);
            out.extend_from_slice(replacement);
            out.extend_from_slice(&text[utf8::offset(text, end as usize - 1)..]);
            WRITTEN
        })
    });
    Some(function.deferring().spark_throws_if(false))
}

fn append_repeated(text: &[u8], times: i32, out: &mut Vec<u8>) -> Option<bool> {
    let length =
        Some(text.len() * times.max(0) as usize).filter(|&length| length <= MAX_REPEATED)?;
    let start = out.len();
    if length > out.capacity() - start {
        meter::check(length);
        out.reserve(length);
    }
    out.extend_from_slice(&text[..text.len().min(length)]);
    // Each copy doubles the bytes written so far.
    while out.len() - start < length {
        let done = out.len() - start;
        out.extend_from_within(start..start + done.min(length - done));
    }
    WRITTEN
}

fn repeat(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String, Int], String)?;
    let function = Function::new(|args, rows| {
        let (text, times) = (bytes_reader(&args[0]), args[1].reader::<i32>());
        bytes(rows, any_null(args, rows), |row, out| append_repeated(text(row), times(row), out))
    });
    Some(function.deferring())
}

fn space(signature: &Signature) -> Option<Function> {
    signature.require_types(&[Int], String)?;
    let function = Function::new(|args, rows| {
        let times = args[0].reader::<i32>();
        bytes(rows, args[0].nulls(rows), |row, out| append_repeated(b" ", times(row), out))
    });
    Some(function.deferring().spark_throws_if(false))
}

fn replace(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String, String, String], String)?;
    Some(Function::new(|args, rows| {
        let (text, sought, replacement) =
            (bytes_reader(&args[0]), bytes_reader(&args[1]), bytes_reader(&args[2]));
        let mut finder = Finder::new(sought(0));
        bytes(rows, any_null(args, rows), |row, out| {
            if !args[1].constant {
                finder = Finder::new(sought(row));
            }
            let (mut rest, length) = (text(row), finder.needle().len());
            while let Some(offset) = finder.find(rest).filter(|_| length > 0) {
                out.extend_from_slice(&rest[..offset]);
                out.extend_from_slice(replacement(row));
                rest = &rest[offset + length..];
            }
            out.extend_from_slice(rest);
            WRITTEN
        })
    }))
}

fn reverse(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String], String)?;
    let function = map_bytes(|text, out| {
        match text.is_ascii() {
            true => out.extend(text.iter().rev()),
            false => out.extend(
                str::from_utf8(text).ok()?.chars().rev().collect::<std::string::String>().bytes(),
            ),
        }
        WRITTEN
    });
    Some(function.deferring().spark_throws_if(false))
}

/// Handles only ASCII in `from` and `to`. A character of `from` with no counterpart in `to` is
/// deleted.
fn translate(signature: &Signature) -> Option<Function> {
    const DROPPED: u16 = 256;
    signature.require_types(&[String, String, String], String)?;
    // A NUL in `to` is declined: it deletes the character before Spark 4.3, and is written out from
    // 4.3 on.
    let (from, to) = Some((signature.literal_text(1)?, signature.literal_text(2)?))
        .filter(|(from, to)| from.is_ascii() && to.is_ascii() && !to.contains('\0'))?;
    let mut table: [u16; 256] = std::array::from_fn(|byte| byte as u16);
    // In reverse, so that the first occurrence of a repeated character wins.
    for (index, byte) in from.bytes().enumerate().rev() {
        table[usize::from(byte)] = to.as_bytes().get(index).map_or(DROPPED, |&byte| byte.into());
    }
    let function = map_bytes(move |text, out| {
        let mut end = out.len();
        out.resize(end + text.len(), 0);
        // To avoid a branch, a dropped byte is written too, and then overwritten or truncated.
        for &byte in utf8::valid(text)? {
            out[end] = table[usize::from(byte)] as u8;
            end += usize::from(table[usize::from(byte)] != DROPPED);
        }
        out.truncate(end);
        WRITTEN
    });
    Some(function.deferring().spark_throws_if(false))
}
