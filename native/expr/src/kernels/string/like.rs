//! `LIKE` with a literal pattern.

use bellows_plan::{DataType, Value};
use memchr::memmem::Finder;

use super::{test_bytes, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};

pub const FUNCTIONS: &[Descriptor] = &[function("like", like)];

/// A part of the pattern that has no `%`: its literal bytes, with `None` for each `_`.
#[derive(Default)]
struct Piece(Vec<Option<u8>>);

impl Piece {
    /// Returns the rest of `text`, if `text` starts with a match of this piece.
    fn strip_prefix<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        self.0.iter().try_fold(text, |text, wanted| match (wanted, *text.first()?) {
            (None, first) => text.get(utf8::width(first)..),
            (Some(byte), first) => (*byte == first).then(|| &text[1..]),
        })
    }

    fn strip_suffix<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        self.0.iter().rev().try_fold(text, |text, wanted| match wanted {
            None => Some(&text[..text.iter().rposition(|&byte| !is_continuation(byte))?]),
            Some(byte) => text.strip_suffix(&[*byte]),
        })
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// A pattern, split at each `%`.
struct Pattern {
    /// The piece that must match at the start of the text.
    first: Piece,
    /// The pieces between two `%`s, each with a searcher for its bytes before the first `_`.
    middle: Vec<(Piece, Finder<'static>)>,
    /// The piece that must match at the end of the text, or `None` if the pattern has no `%`.
    last: Option<Piece>,
    /// Whether a match depends on how invalid UTF-8 is decoded.
    needs_decoding: bool,
}

impl Pattern {
    /// Returns `None` for a misplaced escape character, so that Spark reports the error.
    fn parse(pattern: &str, escape: char) -> Option<Self> {
        let mut pieces = vec![Piece::default()];
        let mut chars = pattern.chars();
        while let Some(char) = chars.next() {
            let literal = match char {
                _ if char == escape => {
                    chars.next().filter(|next| ['_', '%', escape].contains(next))?
                }
                '%' => {
                    pieces.push(Piece::default());
                    continue;
                }
                '_' => {
                    pieces.last_mut()?.0.push(None);
                    continue;
                }
                _ => char,
            };
            pieces.last_mut()?.0.extend(literal.encode_utf8(&mut [0; 4]).bytes().map(Some));
        }
        // Only `_` and U+FFFD depend on the replacement characters that invalid bytes decode to.
        let needs_decoding = pattern.contains(['_', char::REPLACEMENT_CHARACTER]);
        let (first, last) = (pieces.remove(0), pieces.pop());
        let middle = pieces.into_iter().map(|piece| {
            let head: Vec<u8> = piece.0.iter().map_while(|byte| *byte).collect();
            (piece, Finder::new(&head).into_owned())
        });
        Some(Self { first, middle: middle.collect(), last, needs_decoding })
    }

    /// A piece matches a fixed number of characters, so its leftmost match is always a safe choice,
    /// and no backtracking is needed.
    fn find(&self, text: &[u8]) -> Option<()> {
        let text = self.first.strip_prefix(text)?;
        let Some(last) = &self.last else { return text.is_empty().then_some(()) };
        let mut text = last.strip_suffix(text)?;
        for (piece, head) in &self.middle {
            text = loop {
                text = &text[head.find(text)?..];
                match piece.strip_prefix(text) {
                    Some(rest) => break rest,
                    None => text = text.get(utf8::width(*text.first()?)..)?,
                }
            };
        }
        Some(())
    }

    fn matches(&self, text: &[u8]) -> bool {
        if self.needs_decoding && !text.is_ascii() {
            return self.find(utf8::decode_as_java(text).as_bytes()).is_some();
        }
        self.find(text).is_some()
    }
}

pub fn like(signature: &Signature) -> Option<Function> {
    signature.has_types(&[DataType::String, DataType::String], DataType::Boolean).then_some(())?;
    let Value::Bytes(pattern) = signature.literals[1]? else { return None };
    let escape = signature.option("escape")?.parse().ok()?;
    let pattern = Pattern::parse(&utf8::decode_as_java(pattern), escape)?;
    Some(Function::new(move |args, rows| test_bytes(&args[0], rows, |text| pattern.matches(text))))
}
