//! Regular expressions with a literal pattern. Text on which Java might match otherwise is deferred.

mod chain;
mod syntax;

use std::ops::Range;

use bellows_plan::DataType::{Array, Boolean, Int, String};
use regex_automata::meta::Regex;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, util};

use self::chain::Chain;
use self::syntax::{Translation, translate};
use super::string::{cutting, reader, rewriting, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::{WRITTEN, numbers, truths};

pub const FUNCTIONS: &[Descriptor] = &[
    function("regexp_extract", extract),
    function("regexp_extract_all", extract_all),
    function("regexp_instr", instr),
    function("regexp_replace", replace),
    function("rlike", rlike),
    function("split", split),
];

/// The groups that can be read, the whole match among them.
const MAX_GROUPS: usize = 10;

struct Pattern {
    regex: Regex,
    chain: Option<Chain>,
    source: Translation,
}

/// The start and end of each group.
struct Found([Option<NonMaxUsize>; 2 * MAX_GROUPS]);

impl Found {
    /// Empty for a group that took no part.
    fn group(&self, group: usize) -> Range<usize> {
        self.0[2 * group]
            .zip(self.0[2 * group + 1])
            .map_or(0..0, |(start, end)| start.get()..end.get())
    }
}

impl Pattern {
    /// From the second argument.
    fn new(signature: &Signature) -> Option<Self> {
        let source = translate(signature.text(1)?)?;
        let syntax =
            util::syntax::Config::new().unicode(!source.needs_ascii).utf8(!source.needs_ascii);
        let tree = util::syntax::parse_with(&source.for_text(source.needs_ascii), &syntax).ok()?;
        let regex = Regex::builder().build_from_hir(&tree).ok()?;
        Some(Self { regex, chain: Chain::new(&tree), source })
    }

    fn group(&self, number: i64) -> Option<usize> {
        usize::try_from(number)
            .ok()
            .filter(|&group| group <= self.source.groups && group < MAX_GROUPS)
    }

    /// `text`, if the pattern means the same on it as in Java, where an empty match can part the
    /// halves of a surrogate pair.
    fn accept<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let Translation { needs_ascii, has_dollar, can_be_empty, .. } = self.source;
        let is_plain = text.is_ascii()
            || (!needs_ascii
                && utf8::valid(text).is_some()
                && !(can_be_empty && text.iter().any(|&byte| byte >= 0xf0)));
        let ends_line = || {
            ["\n", "\r", "\u{85}", "\u{2028}", "\u{2029}"]
                .iter()
                .any(|end| text.ends_with(end.as_bytes()))
        };
        (is_plain && !(has_dollar && ends_line())).then_some(text)
    }

    fn chain_for(&self, text: &[u8]) -> Option<&Chain> {
        self.chain.as_ref().filter(|_| Chain::suits(text))
    }

    fn is_match(&self, text: &[u8]) -> bool {
        match self.chain_for(text) {
            Some(chain) => chain.search(text, 0, &mut [None; 2]).is_some(),
            None => self.regex.is_match(text),
        }
    }

    /// The matches, with their groups up to `last_group`. An empty one may touch the one before.
    fn matches<'a>(
        &'a self,
        text: &'a [u8],
        last_group: usize,
    ) -> impl Iterator<Item = Found> + 'a {
        let (chain, mut from) = (self.chain_for(text), 0);
        std::iter::from_fn(move || {
            let mut found = Found([None; 2 * MAX_GROUPS]);
            let slots = &mut found.0[..2 * last_group + 2];
            match chain {
                _ if from > text.len() => return None,
                Some(chain) => chain.search(text, from, slots)?,
                None => {
                    self.regex.search_slots(&Input::new(text).range(from..), slots).map(drop)?
                }
            }
            let whole = found.group(0);
            let step = if whole.is_empty() {
                text.get(whole.end).map_or(1, |&first| utf8::width(first))
            } else {
                0
            };
            from = whole.end + step;
            Some(found)
        })
    }
}

fn rlike(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String], Boolean)?;
    let pattern = Pattern::new(signature)?;
    let function = Function::new(move |args, rows| {
        let text = reader(&args[0]);
        truths(rows, args[0].nulls(rows), |row| {
            Some(Some(pattern.is_match(pattern.accept(text(row))?)))
        })
    });
    Some(function.deferring(false))
}

fn extract(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String, Int], String)?;
    let pattern = Pattern::new(signature)?;
    let group = pattern.group(signature.integer(2)?)?;
    let function = rewriting(move |text, out| {
        let found = pattern.matches(pattern.accept(text)?, group).next();
        out.extend_from_slice(&text[found.map_or(0..0, |found| found.group(group))]);
        WRITTEN
    });
    Some(function.deferring(false))
}

fn extract_all(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String, Int], Array(String.into()))?;
    let pattern = Pattern::new(signature)?;
    let group = pattern.group(signature.integer(2)?)?;
    let function = cutting(move |text, pieces| {
        pieces.extend(
            pattern.matches(pattern.accept(text)?, group).map(|found| &text[found.group(group)]),
        );
        Some(())
    });
    Some(function.deferring(false))
}

/// Spark ignores the group's number, and counts UTF-16 units.
fn instr(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String, Int], Int)?;
    let pattern = signature.integer(2).and_then(|_| Pattern::new(signature))?;
    let function = Function::new(move |args, rows| {
        let text = reader(&args[0]);
        numbers(rows, args[0].nulls(rows), |row| {
            let text = pattern.accept(text(row)).filter(|text| text.is_ascii())?;
            Some(pattern.matches(text, 0).next().map_or(0, |found| found.group(0).start as i32 + 1))
        })
    });
    Some(function.deferring(false))
}

/// A replacement as pieces of text, each perhaps followed by a group.
fn template(replacement: &str, pattern: &Pattern) -> Option<Vec<(Vec<u8>, Option<usize>)>> {
    let (mut pieces, mut text, mut rest) = (Vec::new(), Vec::new(), replacement.bytes());
    while let Some(byte) = rest.next() {
        match byte {
            b'\\' => text.push(rest.next()?),
            // With fewer than ten groups, only a zero is followed by more of the number.
            b'$' if pattern.source.groups < MAX_GROUPS => {
                let number = char::from(rest.next()?).to_digit(10)?;
                (number > 0 || rest.clone().next().is_none_or(|next| !next.is_ascii_digit()))
                    .then_some(())?;
                pieces.push((std::mem::take(&mut text), Some(pattern.group(number.into())?)));
            }
            b'$' => return None,
            _ => text.push(byte),
        }
    }
    pieces.push((text, None));
    Some(pieces)
}

fn replace(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String, String, Int], String)?;
    let pattern =
        signature.integer(3).filter(|&start| start == 1).and_then(|_| Pattern::new(signature))?;
    let template = template(signature.text(2)?, &pattern)?;
    let last_group = template.iter().filter_map(|(_, group)| *group).max().unwrap_or(0);
    let function = rewriting(move |text, out| {
        let mut copied = 0;
        for found in pattern.matches(pattern.accept(text)?, last_group) {
            out.extend_from_slice(&text[copied..found.group(0).start]);
            for (piece, group) in &template {
                out.extend_from_slice(piece);
                out.extend_from_slice(&text[group.map_or(0..0, |group| found.group(group))]);
            }
            copied = found.group(0).end;
        }
        out.extend_from_slice(&text[copied..]);
        WRITTEN
    });
    Some(function.deferring(false))
}

/// A positive third argument limits the number of pieces.
fn split(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String, Int], Array(String.into()))?;
    let pattern = Pattern::new(signature).filter(|pattern| !pattern.source.can_be_empty)?;
    let cuts = usize::try_from(signature.integer(2)? - 1).unwrap_or(usize::MAX);
    let function = cutting(move |text, pieces| {
        let mut start = 0;
        for cut in pattern.matches(pattern.accept(text)?, 0).take(cuts).map(|found| found.group(0))
        {
            pieces.push(&text[start..cut.start]);
            start = cut.end;
        }
        pieces.push(&text[start..]);
        Some(())
    });
    Some(function.deferring(false))
}
