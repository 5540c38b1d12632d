//! Functions that encode bytes and numbers as text, or decode them.

use std::io::Write;

use base64_simd::{AsOut, STANDARD};
use bellows_plan::DataType::{Binary, Boolean, Int, Long, String};
use bellows_plan::Value;
use bellows_vector::build_sized;

use super::{build, bytes_reader, map_bytes, test_bytes};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::{WRITTEN, numbers};

pub const FUNCTIONS: &[Descriptor] = &[
    function("ascii", ascii),
    function("base64", base64),
    function("bin", |signature| long_to_string(signature, |value, out| write!(out, "{value:b}"))),
    function("bit_length", bit_length),
    function("chr", |signature| long_to_string(signature, chr)),
    function("hex", |signature| long_to_string(signature, |value, out| write!(out, "{value:X}"))),
    function("hex", hex),
    function("is_valid_utf8", is_valid),
    function("recode", recode),
    function("un_base64", unbase64),
    function("unhex", unhex),
    function("url_encode", url_encode),
    function("validated_utf8", validated),
];

/// Writes `data` as lower-case hexadecimal at the start of `out`.
pub fn write_hex(data: &[u8], out: &mut [u8]) {
    faster_hex::hex_encode(data, &mut out[..2 * data.len()]).expect("the lengths agree");
}

/// Binds a function from a `BIGINT` to a string.
fn long_to_string(
    signature: &Signature,
    write: fn(i64, &mut Vec<u8>) -> std::io::Result<()>,
) -> Option<Function> {
    signature.require_types(&[Long], String)?;
    Some(Function::new(move |args, rows| {
        let value = args[0].reader::<i64>();
        build(rows, args[0].nulls(rows), |row, out| {
            write(value(row), out).expect("writing to a `Vec` cannot fail")
        })
        .into()
    }))
}

/// As in Spark, a negative code gives an empty string, and any other code is taken modulo 256.
fn chr(code: i64, out: &mut Vec<u8>) -> std::io::Result<()> {
    if code < 0 {
        Ok(())
    } else {
        out.write_all(char::from(code as u8).encode_utf8(&mut [0; 2]).as_bytes())
    }
}

fn ascii(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String], Int)?;
    let function = Function::new(|args, rows| {
        let text = bytes_reader(&args[0]);
        numbers(rows, args[0].nulls(rows), |row| {
            // An empty string gives 0.
            let first = super::utf8::chars(text(row)).next().unwrap_or(&[0]);
            Some(str::from_utf8(first).ok()?.chars().next()? as i32)
        })
    });
    Some(function.deferring().spark_throws_if(false))
}

fn bit_length(signature: &Signature) -> Option<Function> {
    let ([String | Binary], Int) = (signature.args, signature.result) else { return None };
    Some(Function::new(|args, rows| {
        let text = bytes_reader(&args[0]);
        numbers(rows, args[0].nulls(rows), |row| Some((text(row).len() as i32).wrapping_mul(8)))
    }))
}

fn hex(signature: &Signature) -> Option<Function> {
    let ([String | Binary], String) = (signature.args, signature.result) else { return None };
    Some(map_bytes(|data, out| {
        let start = out.len();
        out.resize(start + 2 * data.len(), 0);
        write_hex(data, &mut out[start..]);
        out[start..].make_ascii_uppercase();
        WRITTEN
    }))
}

fn unhex(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String], Binary)?;
    let function = map_bytes(|text, out| {
        let start = out.len();
        out.resize(start + text.len() / 2, 0);
        faster_hex::hex_decode(text, &mut out[start..]).ok().and(WRITTEN)
    });
    Some(function.deferring().spark_throws_if(signature.is_ansi()))
}

/// If the second argument is true, the output is split into lines of 76 characters, which encode 57
/// bytes each.
fn base64(signature: &Signature) -> Option<Function> {
    signature.require_types(&[Binary, Boolean], String)?;
    let bytes_per_line =
        if *signature.literals[1]? == Value::Boolean(true) { 57 } else { usize::MAX };
    Some(Function::new(move |args, rows| {
        let data = bytes_reader(&args[0]);
        // A full line is a multiple of three bytes, so only the last one is padded.
        let size = |row| match data(row).len() {
            length @ 1.. => STANDARD.encoded_length(length) + 2 * ((length - 1) / bytes_per_line),
            0 => 0,
        };
        let write = |row, out: &mut [u8]| {
            let mut end = 0;
            for line in data(row).chunks(bytes_per_line) {
                if end > 0 {
                    out[end..end + 2].copy_from_slice(b"\r\n");
                    end += 2;
                }
                end += STANDARD.encode(line, out[end..].as_out()).len();
            }
        };
        build_sized(rows, args[0].nulls(rows), size, write).into()
    }))
}

fn unbase64(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String], Binary)?;
    Some(map_bytes(|text, out| STANDARD.decode_append(text, out).ok().and(WRITTEN)).deferring())
}

fn url_encode(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String], String)?;
    let function = map_bytes(|text, out| {
        form_urlencoded::byte_serialize(text)
            .for_each(|piece| out.extend_from_slice(piece.as_bytes()));
        str::from_utf8(text).ok().and(WRITTEN)
    });
    Some(function.deferring().spark_throws_if(false))
}

fn is_valid(signature: &Signature) -> Option<Function> {
    signature.require_types(&[String], Boolean)?;
    Some(Function::new(|args, rows| {
        test_bytes(&args[0], rows, |text| str::from_utf8(text).is_ok())
    }))
}

/// Returns valid UTF-8 unchanged. Other rows are deferred, for Spark to repair or reject.
fn unchanged_if_valid() -> Function {
    let function = map_bytes(|text, out| {
        out.extend_from_slice(text);
        str::from_utf8(text).ok().and(WRITTEN)
    });
    function.deferring()
}

fn validated(signature: &Signature) -> Option<Function> {
    signature.has_types(&[String], String).then(unchanged_if_valid)
}

/// Binds `encode` and `decode`, for the UTF-8 charset only.
fn recode(signature: &Signature) -> Option<Function> {
    let ([String | Binary, String, Boolean, Boolean], String | Binary) =
        (signature.args, signature.result)
    else {
        return None;
    };
    signature.literal_text(1)?.eq_ignore_ascii_case("utf-8").then(unchanged_if_valid)
}
