//! `LIKE` with a literal pattern.

use bellows_plan::{DataType, Value};
use memchr::memmem::Finder;

use super::{test, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};

pub const FUNCTIONS: &[Descriptor] = &[function("like", like)];

/// What lies between two `%`s: literal bytes, and `None` for each `_`.
#[derive(Default)]
struct Segment(Vec<Option<u8>>);

impl Segment {
    /// The rest of `text`, if it starts with this segment.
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

struct Pattern {
    first: Segment,
    /// Each with a finder for the bytes before its first `_`.
    middle: Vec<(Segment, Finder<'static>)>,
    /// `None` if there is no `%`.
    last: Option<Segment>,
    /// Whether a match depends on how invalid UTF-8 is decoded.
    needs_decoding: bool,
}

impl Pattern {
    /// `None` for a misplaced escape character, which Spark reports.
    fn parse(pattern: &str, escape: char) -> Option<Self> {
        let mut segments = vec![Segment::default()];
        let mut chars = pattern.chars();
        while let Some(char) = chars.next() {
            let literal = match char {
                _ if char == escape => {
                    chars.next().filter(|next| ['_', '%', escape].contains(next))?
                }
                '%' => {
                    segments.push(Segment::default());
                    continue;
                }
                '_' => {
                    segments.last_mut()?.0.push(None);
                    continue;
                }
                _ => char,
            };
            segments.last_mut()?.0.extend(literal.encode_utf8(&mut [0; 4]).bytes().map(Some));
        }
        let needs_decoding = pattern.contains(['_', char::REPLACEMENT_CHARACTER]);
        let (first, last) = (segments.remove(0), segments.pop());
        let middle = segments.into_iter().map(|segment| {
            let head: Vec<u8> = segment.0.iter().map_while(|byte| *byte).collect();
            (segment, Finder::new(&head).into_owned())
        });
        Some(Self { first, middle: middle.collect(), last, needs_decoding })
    }

    /// A segment has a fixed number of characters, so its leftmost match is as good as any.
    fn find(&self, text: &[u8]) -> Option<()> {
        let text = self.first.strip_prefix(text)?;
        let Some(last) = &self.last else { return text.is_empty().then_some(()) };
        let mut text = last.strip_suffix(text)?;
        for (segment, head) in &self.middle {
            text = loop {
                text = &text[head.find(text)?..];
                match segment.strip_prefix(text) {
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
    signature.is(&[DataType::String, DataType::String], DataType::Boolean).then_some(())?;
    let Value::Bytes(pattern) = signature.literals[1]? else { return None };
    let escape = signature.option("escape")?.parse().ok()?;
    let pattern = Pattern::parse(&utf8::decode_as_java(pattern), escape)?;
    Some(Function::new(move |args, rows| test(&args[0], rows, |text| pattern.matches(text))))
}
