//! Functions that find the position of one string in another or split it there, and `levenshtein`.

use bellows_plan::DataType::{Array, Int, String};
use memchr::memmem::{self, Finder};

use super::{bytes_reader, map_bytes, split_bytes, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{ArgEvaluation, Function, Signature};
use crate::rowwise::{WRITTEN, nullable_numbers, numbers};
use crate::vector::any_null;

pub const FUNCTIONS: &[Descriptor] = &[
    function("find_in_set", find_in_set),
    function("instr", instr),
    function("levenshtein", levenshtein),
    function("locate", locate),
    function("split_sql", split),
    function("substring_index", substring_index),
];

/// The one-based character position of the first occurrence of `sought` after `skipped` characters,
/// or zero if there is none. Returns `None`, to defer the row, for invalid UTF-8 or an empty
/// `sought`.
fn find_position(text: &[u8], sought: &[u8], skipped: usize) -> Option<i32> {
    let (text, sought) =
        (utf8::valid(text)?, utf8::valid(sought).filter(|sought| !sought.is_empty())?);
    let start = utf8::offset(text, skipped);
    let mut candidates =
        memchr::memchr_iter(sought[0], &text[start..]).map(|offset| start + offset);
    Some(
        candidates
            .find(|&offset| text[offset..].starts_with(sought))
            .map_or(0, |offset| utf8::length(&text[..offset]) as i32 + 1),
    )
}

fn instr(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String, String], Int)?;
    let function = Function::new(|args, rows| {
        let (text, sought) = (bytes_reader(&args[0]), bytes_reader(&args[1]));
        numbers(rows, any_null(args, rows), |row| find_position(text(row), sought(row), 0))
    });
    Some(function.deferring().spark_throws_if(false))
}

/// Spark returns zero for a null start position, even if the strings are null.
fn locate(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String, String, Int], Int)?;
    let function = Function::evaluating(ArgEvaluation::All, |args, rows| {
        let (sought, text, start) =
            (bytes_reader(&args[0]), bytes_reader(&args[1]), args[2].reader::<i32>());
        nullable_numbers(rows, None, |row| match start(row) {
            _ if !args[2].is_valid(row) => Some(Some(0)),
            _ if !args[0].is_valid(row) || !args[1].is_valid(row) => Some(None),
            ..1 => Some(Some(0)),
            start => find_position(text(row), sought(row), start as usize - 1).map(Some),
        })
    });
    Some(function.deferring().spark_throws_if(false))
}

fn find_in_set(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String, String], Int)?;
    Some(Function::new(|args, rows| {
        let (word, set) = (bytes_reader(&args[0]), bytes_reader(&args[1]));
        numbers(rows, any_null(args, rows), |row| {
            let index = set(row).split(|&byte| byte == b',').position(|item| item == word(row));
            Some(index.map_or(0, |index| index as i32 + 1))
        })
    }))
}

/// Spark counts overlapping occurrences of the delimiter, so each search moves on by one byte.
fn substring_index(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String, String, Int], String)?;
    let delimiter = signature.literal_text(1).filter(|delimiter| !delimiter.is_empty())?;
    let (forwards, backwards) =
        (Finder::new(delimiter).into_owned(), memmem::FinderRev::new(delimiter).into_owned());
    let count =
        signature.literal_integer(2).filter(|&count| count != 0 && count != i32::MIN.into())?;
    let length = delimiter.len();
    Some(map_bytes(move |text, out| {
        let part = if count > 0 {
            // `after` is one byte past the start of the last delimiter found.
            let after =
                (0..count).try_fold(0, |from, _| Some(from + forwards.find(&text[from..])? + 1));
            after.map(|after| &text[..after - 1])
        } else {
            // `end` is the offset of the final byte of the last delimiter found.
            let end = (count..0)
                .try_fold(text.len(), |end, _| Some(backwards.rfind(&text[..end])? + length - 1));
            end.map(|end| &text[end + 1..])
        };
        out.extend_from_slice(part.unwrap_or(text));
        WRITTEN
    }))
}

fn split(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String, String], Array(String.into()))?;
    let finder = Finder::new(signature.literal_text(1).filter(|delimiter| !delimiter.is_empty())?)
        .into_owned();
    let function = split_bytes(move |text, pieces| {
        let mut rest = utf8::valid(text)?;
        while let Some(offset) = finder.find(rest) {
            pieces.push(&rest[..offset]);
            rest = &rest[offset + finder.needle().len()..];
        }
        pieces.push(rest);
        Some(())
    });
    Some(function.deferring().spark_throws_if(false))
}

/// Computes the edit distance with one row of the usual table. Non-ASCII rows are deferred.
fn levenshtein(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String, String], Int)?;
    let function = Function::new(|args, rows| {
        let (left, right, mut costs) = (bytes_reader(&args[0]), bytes_reader(&args[1]), Vec::new());
        numbers(rows, any_null(args, rows), |row| {
            let (left, right) = Some((left(row), right(row)))
                .filter(|(left, right)| left.is_ascii() && right.is_ascii())?;
            costs.clear();
            costs.extend(1..=right.len() as i32);
            for (left_index, a) in (0..).zip(left) {
                // `cost` is the table's cell above, and `previous` is the cell to the left.
                let (mut diagonal, mut previous) = (left_index, left_index + 1);
                for (cost, b) in costs.iter_mut().zip(right) {
                    previous = (diagonal + i32::from(a != b)).min(*cost + 1).min(previous + 1);
                    diagonal = std::mem::replace(cost, previous);
                }
            }
            Some(costs.last().copied().unwrap_or(left.len() as i32))
        })
    });
    Some(function.deferring().spark_throws_if(false))
}
