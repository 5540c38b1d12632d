//! `parse_url` and `url_decode`.
//!
//! Spark parses with `java.net.URI`, which has many rules. The kernel takes only URLs of the form
//! `scheme://host:port/path?query#fragment` in plain ASCII, and defers any other.

use bellows_plan::DataType::String;
use memchr::memchr;

use super::string::{map_bytes, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::{NULL, WRITTEN};

pub const FUNCTIONS: &[Descriptor] =
    &[function("parse_url", parse_url), function("url_decode", url_decode)];

struct Url<'a> {
    scheme: &'a [u8],
    authority: &'a [u8],
    host: &'a [u8],
    /// The path, and any query with its question mark.
    file: &'a [u8],
    fragment: Option<&'a [u8]>,
}

fn split_at_first(separator: u8, text: &[u8]) -> (&[u8], Option<&[u8]>) {
    memchr(separator, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

/// For each byte, whether it may stand for itself in a path, a query or a fragment.
const IS_URL_BYTE: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric()
            || matches!(
                byte,
                b'_' | b'!' | b'~' | b'$' | b'&'..=b'/' | b':' | b';' | b'=' | b'?' | b'@'
            );
        byte += 1;
    }
    table
};

fn is_url_text(text: &[u8]) -> bool {
    let is_escape = |at: usize| matches!(text[at..], [b'%', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit());
    text.iter().enumerate().all(|(at, &byte)| IS_URL_BYTE[usize::from(byte)] || is_escape(at))
}

/// Whether Java takes `host` for a host name. Its last label must start with a letter.
fn is_host_name(host: &[u8]) -> bool {
    let is_label = |label: &[u8]| {
        [label.first(), label.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
            && label.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let mut labels = host.rsplit(|&byte| byte == b'.');
    labels.clone().all(is_label) && labels.next().is_some_and(|last| last[0].is_ascii_alphabetic())
}

impl<'a> Url<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (text, fragment) = split_at_first(b'#', text);
        let (scheme, rest) = split_at_first(b':', text);
        let rest = rest?.strip_prefix(b"//")?;
        let (authority, file) =
            rest.split_at(memchr::memchr2(b'/', b'?', rest).unwrap_or(rest.len()));
        let (host, port) = split_at_first(b':', authority);
        let is_plain = !scheme.is_empty()
            && scheme.iter().all(u8::is_ascii_alphabetic)
            && is_host_name(host)
            && port.is_none_or(|port| {
                (1..=5).contains(&port.len()) && port.iter().all(u8::is_ascii_digit)
            })
            && is_url_text(file)
            && fragment.is_none_or(is_url_text);
        is_plain.then_some(Self { scheme, authority, host, file, fragment })
    }

    fn query(&self) -> Option<&'a [u8]> {
        split_at_first(b'?', self.file).1
    }
}

/// The part, and any key, must be literals. Spark uses the key as a regular expression, so it must
/// be a plain word.
fn parse_url(signature: &Signature) -> Option<Function> {
    (signature.args.iter().all(|arg| *arg == String) && *signature.result == String)
        .then_some(())?;
    let part: for<'a> fn(&Url<'a>) -> Option<&'a [u8]> = match signature.literal_text(1)? {
        "PROTOCOL" => |url| Some(url.scheme),
        "AUTHORITY" => |url| Some(url.authority),
        "HOST" => |url| Some(url.host),
        "FILE" => |url| Some(url.file),
        "PATH" => |url| Some(split_at_first(b'?', url.file).0),
        "QUERY" => |url| url.query(),
        "REF" => |url| url.fragment,
        "USERINFO" => |_| None,
        _ => return None,
    };
    let is_word =
        |key: &&str| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let prefix = match signature.args.len() {
        2 => None,
        3 if signature.literal_text(1) == Some("QUERY") => {
            Some(format!("{}=", signature.literal_text(2).filter(is_word)?))
        }
        _ => return None,
    };
    let function = map_bytes(move |text, out| {
        let found = part(&Url::parse(text)?).and_then(|text| match &prefix {
            Some(prefix) => text
                .split(|&byte| byte == b'&')
                .find_map(|pair| pair.strip_prefix(prefix.as_bytes())),
            None => Some(text),
        });
        found.map_or(NULL, |text| {
            out.extend_from_slice(text);
            WRITTEN
        })
    });
    Some(function.deferring())
}

/// Defers a bad escape, and text that is not UTF-8 before or after decoding.
fn url_decode(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String], String)?;
    let function = map_bytes(|text, out| {
        let (start, mut bytes) = (out.len(), utf8::valid(text)?.iter());
        while let Some(&byte) = bytes.next() {
            let mut digit = || char::from(*bytes.next()?).to_digit(16);
            out.push(match byte {
                b'+' => b' ',
                b'%' => (digit()? << 4 | digit()?) as u8,
                _ => byte,
            });
        }
        utf8::valid(&out[start..]).and(WRITTEN)
    });
    Some(function.deferring())
}
