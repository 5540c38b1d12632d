//! Functions that write new strings: concatenation, padding and changes of case.

use bellows_plan::{DataType, Value};

use super::{build, reader, rewriting, utf8};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::WRITTEN;
use crate::vector::any_null;

pub const FUNCTIONS: &[Descriptor] = &[
    function("concat", concat),
    function("lower", lower),
    function("lpad", lpad),
    function("read_side_padding", read_side_padding),
    function("rpad", rpad),
    function("upper", upper),
];

/// Spark holds one padded row at a time and we hold a batch, so longer results stay on Spark.
const MAX_PADDED_LENGTH: i128 = 4096;

pub fn concat(signature: &Signature) -> Option<Function> {
    let is_bytes = matches!(signature.result, DataType::String | DataType::Binary);
    (is_bytes && signature.is_uniform(signature.args.len())).then_some(())?;
    Some(Function::new(|args, rows| {
        let pieces: Vec<_> = args.iter().map(reader).collect();
        build(rows, any_null(args, rows), |row, out| {
            pieces.iter().for_each(|piece| out.extend_from_slice(piece(row)))
        })
        .into()
    }))
}

fn padded_length(signature: &Signature) -> Option<usize> {
    match signature.literals[1]? {
        Value::Integer(length @ ..=MAX_PADDED_LENGTH) => Some(*length.max(&0) as usize),
        _ => None,
    }
}

/// A string that is too long is cut to length.
fn pad(signature: &Signature, left: bool) -> Option<Function> {
    signature
        .is(&[DataType::String, DataType::Int, DataType::String], DataType::String)
        .then_some(())?;
    let length = padded_length(signature)?;
    Some(Function::new(move |args, rows| {
        let (text, filler) = (reader(&args[0]), reader(&args[2]));
        build(rows, any_null(args, rows), |row, out| {
            let text = &text(row)[..utf8::offset(text(row), length)];
            let missing = length - utf8::length(text);
            if !left {
                out.extend_from_slice(text);
            }
            match filler(row) {
                [] => {}
                &[byte] => out.resize(out.len() + missing, byte),
                filler => {
                    let step = utf8::length(filler);
                    (0..missing / step).for_each(|_| out.extend_from_slice(filler));
                    out.extend_from_slice(&filler[..utf8::offset(filler, missing % step)]);
                }
            }
            if left {
                out.extend_from_slice(text);
            }
        })
        .into()
    }))
}

pub fn lpad(signature: &Signature) -> Option<Function> {
    pad(signature, true)
}

pub fn rpad(signature: &Signature) -> Option<Function> {
    pad(signature, false)
}

/// Pads a `CHAR(n)` column as it is read, and leaves a longer value whole.
pub fn read_side_padding(signature: &Signature) -> Option<Function> {
    signature.is(&[DataType::String, DataType::Int], DataType::String).then_some(())?;
    let length = padded_length(signature)?;
    Some(Function::new(move |args, rows| {
        let text = reader(&args[0]);
        build(rows, args[0].nulls(rows), |row, out| {
            out.extend_from_slice(text(row));
            out.resize(out.len() + length.saturating_sub(utf8::length(text(row))), b' ');
        })
        .into()
    }))
}

/// ICU maps case by the JVM's default locale, which a few languages tailor. Without ICU the JVM's
/// own tables apply, and they are of another Unicode version, so only ASCII is mapped here.
fn change_case(
    signature: &Signature,
    ascii: impl Fn(&u8) -> u8 + Send + Sync + 'static,
    unicode: fn(&str) -> String,
) -> Option<Function> {
    signature.is(&[DataType::String], DataType::String).then_some(())?;
    signature
        .option("user.language")
        .filter(|language| !["az", "el", "hy", "lt", "tr"].contains(language))?;
    if signature.option("icu")? != "true" {
        let function = rewriting(move |text, out| {
            out.extend(text.iter().map(&ascii));
            WRITTEN.filter(|_| text.is_ascii())
        });
        return Some(function.deferring(false));
    }
    Some(Function::new(move |args, rows| {
        let text = reader(&args[0]);
        build(rows, args[0].nulls(rows), |row, out| match text(row) {
            text if text.is_ascii() => out.extend(text.iter().map(&ascii)),
            text => out.extend_from_slice(unicode(&String::from_utf8_lossy(text)).as_bytes()),
        })
        .into()
    }))
}

pub fn upper(signature: &Signature) -> Option<Function> {
    change_case(signature, u8::to_ascii_uppercase, str::to_uppercase)
}

pub fn lower(signature: &Signature) -> Option<Function> {
    change_case(signature, u8::to_ascii_lowercase, str::to_lowercase)
}
