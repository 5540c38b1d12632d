//! Matches a pattern that is one run of literals and repeated classes, and never backtracks.
//!
//! Most patterns in SQL have this form, and their texts are so short that starting an automaton
//! costs more than the match. On 4 million URLs and log lines, queries with `regexp_extract` and
//! `regexp_replace` ran 1.7 to 2.2 times as fast as with `regex_automata` alone. `rlike` was level.

use std::ops::RangeInclusive;

use memchr::memmem::Finder;
use regex_automata::util::primitives::NonMaxUsize;
use regex_syntax::hir::{Class, Hir, HirKind, Look};

/// The longest text to search. Each start position is tried in turn, which is quadratic at worst.
const MAX_TEXT: usize = 256;

/// A character class, as a table indexed by byte. Only ASCII bytes are ever members.
type ByteClass = [bool; 256];

enum Step {
    Literal(Box<Finder<'static>>),
    /// A greedy repetition of a class, with its minimum and maximum count.
    Repeat(Box<ByteClass>, RangeInclusive<usize>),
    /// The start or end of a capture group. Records the current position in this slot. Group `n`
    /// has slots `2n` and `2n + 1`, and group 0 is the whole match.
    Capture(usize),
    /// The anchor at the start of the text.
    Start,
    /// The anchor at the end of the text.
    End,
}

/// A pattern as a sequence of steps that match from left to right, with no backtracking.
pub struct Chain {
    steps: Vec<Step>,
    /// The index of the first step that is not a capture. The search uses this step to skip ahead.
    first_step: usize,
}

/// The table for a class or a one-byte literal, or `None` for any other expression.
fn byte_class(hir: &Hir) -> Option<Box<ByteClass>> {
    let ranges: Vec<RangeInclusive<u32>> = match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().map(|range| range.start().into()..=range.end().into()).collect()
        }
        HirKind::Class(Class::Bytes(class)) => {
            class.iter().map(|range| range.start().into()..=range.end().into()).collect()
        }
        HirKind::Literal(literal) if literal.0.len() == 1 => {
            vec![literal.0[0].into()..=literal.0[0].into()]
        }
        _ => return None,
    };
    let is_member = |byte| byte < 0x80 && ranges.iter().any(|range| range.contains(&(byte as u32)));
    Some(Box::new(std::array::from_fn(is_member)))
}

/// Appends the steps of `hir`. Returns `None` for anything that steps cannot express, such as an
/// alternation.
fn flatten(hir: &Hir, steps: &mut Vec<Step>) -> Option<()> {
    match hir.kind() {
        HirKind::Literal(literal) => {
            steps.push(Step::Literal(Finder::new(&literal.0).into_owned().into()))
        }
        HirKind::Class(_) => steps.push(Step::Repeat(byte_class(hir)?, 1..=1)),
        HirKind::Look(Look::Start) => steps.push(Step::Start),
        HirKind::Look(Look::End) => steps.push(Step::End),
        HirKind::Repetition(repeat) if repeat.greedy => {
            let max = repeat.max.map_or(usize::MAX, |max| max as usize);
            steps.push(Step::Repeat(byte_class(&repeat.sub)?, repeat.min as usize..=max));
        }
        HirKind::Capture(group) => {
            steps.push(Step::Capture(2 * group.index as usize));
            flatten(&group.sub, steps)?;
            steps.push(Step::Capture(2 * group.index as usize + 1));
        }
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| flatten(part, steps))?,
        _ => return None,
    }
    Some(())
}

/// Whether a greedy repetition of `class` might have to give bytes back for the steps in `rest` to
/// match.
fn may_need_backtracking(class: &ByteClass, rest: &[Step]) -> bool {
    for step in rest {
        match step {
            Step::Literal(literal) => return class[usize::from(literal.needle()[0])],
            Step::Repeat(next, _) if class.iter().zip(**next).any(|(&a, b)| a && b) => return true,
            Step::Repeat(_, count) if *count.start() > 0 => return false,
            Step::Start => return true,
            Step::Repeat(..) | Step::Capture(_) | Step::End => {}
        }
    }
    false
}

impl Chain {
    /// Returns `None` if the pattern is not a simple sequence, or might need backtracking.
    pub fn new(pattern: &Hir) -> Option<Self> {
        let mut steps = Vec::new();
        flatten(pattern, &mut steps)?;
        let needs_backtracking = steps.iter().enumerate().any(|(index, step)| {
            matches!(step, Step::Repeat(class, count)
                if count.start() < count.end() && may_need_backtracking(class, &steps[index + 1..]))
        });
        let first_step = steps.iter().position(|step| !matches!(step, Step::Capture(_)))?;
        (!needs_backtracking).then_some(Self { steps, first_step })
    }

    /// Whether `text` is short and ASCII, as [`Self::search`] requires.
    pub fn can_search(text: &[u8]) -> bool {
        text.len() <= MAX_TEXT && text.is_ascii()
    }

    /// Finds the first match at or after `from`, and writes its bounds and those of its groups to
    /// `slots`.
    #[inline]
    pub fn search(
        &self,
        text: &[u8],
        mut from: usize,
        slots: &mut [Option<NonMaxUsize>],
    ) -> Option<()> {
        loop {
            let rest = text.get(from..)?;
            from += match &self.steps[self.first_step] {
                Step::Literal(literal) => literal.find(rest)?,
                Step::Repeat(class, count) if *count.start() > 0 => {
                    rest.iter().position(|&byte| class[usize::from(byte)])?
                }
                Step::Start if from > 0 => return None,
                _ => 0,
            };
            if let Some(end) = self.match_at(text, from, slots) {
                (slots[0], slots[1]) = (NonMaxUsize::new(from), NonMaxUsize::new(end));
                return Some(());
            }
            from += match &self.steps[self.first_step] {
                // Starting later within this repetition would end it at the same position, and so
                // fail in the same way.
                Step::Repeat(class, count) if *count.end() == usize::MAX => {
                    count_matching(class, &text[from..]).max(1)
                }
                _ => 1,
            };
        }
    }

    /// Matches the steps from `position`, and returns the end of the match.
    #[inline]
    fn match_at(
        &self,
        text: &[u8],
        mut position: usize,
        slots: &mut [Option<NonMaxUsize>],
    ) -> Option<usize> {
        for step in &self.steps {
            let rest = &text[position..];
            position += match step {
                Step::Literal(literal) => {
                    let needle = literal.needle();
                    rest.get(..needle.len())?.iter().eq(needle).then_some(needle.len())?
                }
                Step::Repeat(class, count) => {
                    let length = count_matching(class, &rest[..rest.len().min(*count.end())]);
                    (length >= *count.start()).then_some(length)?
                }
                Step::Capture(slot) => {
                    slots
                        .get_mut(*slot)
                        .into_iter()
                        .for_each(|slot| *slot = NonMaxUsize::new(position));
                    0
                }
                Step::Start => (position == 0).then_some(0)?,
                Step::End => rest.is_empty().then_some(0)?,
            };
        }
        Some(position)
    }
}

/// The number of bytes at the start of `text` that are in `class`.
#[inline]
fn count_matching(class: &ByteClass, text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| class[usize::from(byte)]).count()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};
    use regex_automata::Input;
    use regex_automata::meta::Regex;

    use super::*;

    fn pattern() -> impl Strategy<Value = String> {
        let atom = select(&["a", "b", "ab", "1", "[ab]", "[0-9]", "[^a]", "[,é]", "\\A", "\\z"]);
        let count = select(&["", "", "+", "*", "?", "{2}", "{1,2}", "{2,}", "+?"]);
        let piece = (atom, count, any::<bool>()).prop_map(|(atom, count, captures)| {
            if captures { format!("({atom}{count})") } else { format!("{atom}{count}") }
        });
        vec(piece, 1..5).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(Config {
            cases: 3000,
            max_global_rejects: 30_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn finds_what_the_automaton_does(
            pattern in pattern(),
            texts in vec(vec(select(b"aab1,"), 0..9), 20),
        ) {
            let chain = Chain::new(&regex_syntax::parse(&pattern).unwrap());
            prop_assume!(chain.is_some());
            let (chain, regex) = (chain.unwrap(), Regex::new(&pattern).unwrap());
            for text in &texts {
                for from in 0..=text.len() {
                    let (mut ours, mut theirs) = ([None; 10], [None; 10]);
                    let input = Input::new(text).range(from..);
                    prop_assert_eq!(
                        chain.search(text, from, &mut ours).map(|()| ours),
                        regex.search_slots(&input, &mut theirs).map(|_| theirs)
                    );
                }
            }
        }
    }
}
