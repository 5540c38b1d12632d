//! Character handling for Spark's strings, which need not be valid UTF-8.

use std::borrow::Cow;

/// The length in bytes of the character that starts with `first`. Spark steps through a string by
/// first bytes alone, and does not check the continuation bytes.
#[inline]
pub fn width(first: u8) -> usize {
    match first {
        0xc2..=0xdf => 2,
        0xe0..=0xef => 3,
        0xf0..=0xf4 => 4,
        _ => 1,
    }
}

/// Iterates over the bytes of each character. The last character may be truncated.
pub fn chars(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || text.split_off(..width(*text.first()?).min(text.len())))
}

/// The number of characters in `text`.
#[inline]
pub fn length(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { chars(text).count() }
}

/// The number of bytes in the first `count` characters, or the length of `text` if it has fewer.
#[inline]
pub fn offset(text: &[u8], count: usize) -> usize {
    let count = count.min(text.len());
    if text[..count].is_ascii() { count } else { chars(text).take(count).map(<[u8]>::len).sum() }
}

/// Decodes as `java.lang.String` does. For an encoded surrogate, Rust writes one replacement
/// character for each byte, but Java writes one for the whole sequence.
pub fn decode_as_java(mut text: &[u8]) -> Cow<'_, str> {
    // Every encoded surrogate starts with 0xed.
    if !text.contains(&0xed) {
        return String::from_utf8_lossy(text);
    }
    let mut decoded = String::new();
    while let Some(chunk) = text.utf8_chunks().next() {
        decoded.push_str(chunk.valid());
        text = &text[chunk.valid().len()..];
        let invalid = match text {
            [] => break,
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, ..] => 3,
            [0xed, 0xa0..=0xbf, ..] => 2,
            _ => chunk.invalid().len(),
        };
        decoded.push(char::REPLACEMENT_CHARACTER);
        text = &text[invalid..];
    }
    decoded.into()
}

/// Returns `text` if it is valid UTF-8.
#[inline]
pub fn valid(text: &[u8]) -> Option<&[u8]> {
    (text.is_ascii() || str::from_utf8(text).is_ok()).then_some(text)
}
