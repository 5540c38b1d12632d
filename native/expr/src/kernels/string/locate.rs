//! Finds where one string is in another, and cuts it there.

use bellows_plan::DataType::{Array, Int, String};
use memchr::memmem::{self, Finder};

use super::{cutting, reader, rewriting, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Reach, Signature};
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

/// The position from one of the first occurrence after `skipped` characters, or zero.
fn position(text: &[u8], sought: &[u8], skipped: usize) -> Option<i32> {
    let (text, sought) =
        (utf8::valid(text)?, utf8::valid(sought).filter(|sought| !sought.is_empty())?);
    let start = utf8::offset(text, skipped);
    let mut candidates = memchr::memchr_iter(sought[0], &text[start..]).map(|at| start + at);
    Some(
        candidates
            .find(|&at| text[at..].starts_with(sought))
            .map_or(0, |at| utf8::length(&text[..at]) as i32 + 1),
    )
}

fn instr(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String], Int)?;
    let function = Function::new(|args, rows| {
        let (text, sought) = (reader(&args[0]), reader(&args[1]));
        numbers(rows, any_null(args, rows), |row| position(text(row), sought(row), 0))
    });
    Some(function.deferring(false))
}

/// A null start gives zero, whatever the strings are.
fn locate(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String, Int], Int)?;
    let function = Function::reaching(Reach::All, |args, rows| {
        let (sought, text, start) = (reader(&args[0]), reader(&args[1]), args[2].at::<i32>());
        nullable_numbers(rows, None, |row| match start(row) {
            _ if !args[2].is_valid(row) => Some(Some(0)),
            _ if !args[0].is_valid(row) || !args[1].is_valid(row) => Some(None),
            ..1 => Some(Some(0)),
            start => position(text(row), sought(row), start as usize - 1).map(Some),
        })
    });
    Some(function.deferring(false))
}

fn find_in_set(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String], Int)?;
    Some(Function::new(|args, rows| {
        let (word, set) = (reader(&args[0]), reader(&args[1]));
        numbers(rows, any_null(args, rows), |row| {
            let index = set(row).split(|&byte| byte == b',').position(|item| item == word(row));
            Some(index.map_or(0, |index| index as i32 + 1))
        })
    }))
}

/// Occurrences may overlap.
fn substring_index(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String, Int], String)?;
    let delimiter = signature.text(1).filter(|delimiter| !delimiter.is_empty())?;
    let (forwards, backwards) =
        (Finder::new(delimiter).into_owned(), memmem::FinderRev::new(delimiter).into_owned());
    let (count, length) = (
        signature.integer(2).filter(|&count| count != 0 && count != i32::MIN.into())?,
        delimiter.len(),
    );
    Some(rewriting(move |text, out| {
        let part = if count > 0 {
            let after =
                (0..count).try_fold(0, |from, _| Some(from + forwards.find(&text[from..])? + 1));
            after.map(|after| &text[..after - 1])
        } else {
            let end = (count..0)
                .try_fold(text.len(), |end, _| Some(backwards.rfind(&text[..end])? + length - 1));
            end.map(|end| &text[end + 1..])
        };
        out.extend_from_slice(part.unwrap_or(text));
        WRITTEN
    }))
}

fn split(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String], Array(String.into()))?;
    let finder =
        Finder::new(signature.text(1).filter(|delimiter| !delimiter.is_empty())?).into_owned();
    let function = cutting(move |text, pieces| {
        let mut rest = utf8::valid(text)?;
        while let Some(at) = finder.find(rest) {
            pieces.push(&rest[..at]);
            rest = &rest[at + finder.needle().len()..];
        }
        pieces.push(rest);
        Some(())
    });
    Some(function.deferring(false))
}

fn levenshtein(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String], Int)?;
    let function = Function::new(|args, rows| {
        let (left, right, mut costs) = (reader(&args[0]), reader(&args[1]), Vec::new());
        numbers(rows, any_null(args, rows), |row| {
            let (left, right) = Some((left(row), right(row)))
                .filter(|(left, right)| left.is_ascii() && right.is_ascii())?;
            costs.clear();
            costs.extend(1..=right.len() as i32);
            for (done, a) in (0..).zip(left) {
                let (mut diagonal, mut before) = (done, done + 1);
                for (cost, b) in costs.iter_mut().zip(right) {
                    before = (diagonal + i32::from(a != b)).min(*cost + 1).min(before + 1);
                    diagonal = std::mem::replace(cost, before);
                }
            }
            Some(costs.last().copied().unwrap_or(left.len() as i32))
        })
    });
    Some(function.deferring(false))
}
