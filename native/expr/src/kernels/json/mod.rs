//! Extracts parts of JSON text.

mod scanner;
mod typed;

use arrow_buffer::BooleanBuffer;
use bellows_plan::DataType::{Array, Int, String, Struct};
use bellows_vector::Batch;
use bellows_vector::nested::{pack_structs, write_strings};

use self::scanner::{Json, Quoted};
use super::cast::print::floating;
use super::digits::Printer;
use super::string::{reader, rewriting};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::{NULL, WRITTEN, bytes, numbers};
use crate::vector::Computed;

pub const FUNCTIONS: &[Descriptor] = &[
    function("from_json", typed::from_json),
    function("get_json_object", get),
    function("json_array_length", array_length),
    function("json_object_keys", object_keys),
    function("json_tuple", tuple),
];

enum Step {
    Key(Vec<u8>),
    Index(usize),
}

/// `None` for a wildcard, and for whatever Spark's grammar might read otherwise.
fn path(text: &str) -> Option<Vec<Step>> {
    let (mut steps, mut rest) = (Vec::new(), text.strip_prefix('$')?);
    let key = |name: &str| {
        let is_plain = !name.starts_with(|first: char| first == '*' || first.is_whitespace())
            && !name.contains(['\'', '?']);
        (is_plain && !name.is_empty()).then(|| Step::Key(name.into()))
    };
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(quoted) = rest.strip_prefix("['") {
            quoted.split_once("']").and_then(|(name, rest)| Some((key(name)?, rest)))?
        } else if let Some(index) = rest.strip_prefix('[') {
            let (digits, rest) =
                index.split_once(']').filter(|(digits, _)| !digits.starts_with('+'))?;
            (Step::Index(digits.parse::<u32>().ok()? as usize), rest)
        } else {
            let name = rest.strip_prefix('.')?;
            let (name, rest) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            (key(name)?, rest)
        };
        steps.push(step);
    }
    Some(steps)
}

/// Of a repeated key, the first that is not null and leads to something counts.
fn find<'a>(json: Json<'a>, path: &[Step]) -> Option<Option<Json<'a>>> {
    let Some((step, rest)) = path.split_first() else { return Some(Some(json)) };
    let (mut found, mut position) = (None, 0);
    if matches!(json.first(), b'{' | b'[') {
        json.each(|key, value| {
            let is_wanted = match step {
                Step::Key(name) => {
                    json.first() == b'{'
                        && found.is_none()
                        && *key.text()? == **name
                        && !value.is_null()
                }
                Step::Index(index) => json.first() == b'[' && position == *index,
            };
            position += 1;
            if is_wanted {
                found = find(value, rest)?;
            }
            Some(())
        })?;
    }
    Some(found)
}

/// A string's text, or any other value as Spark's writer gives it.
fn write_result(json: Json, printer: Printer, out: &mut Vec<u8>) -> Option<bool> {
    match json.string() {
        Some(string) => out.extend_from_slice(&string.text()?),
        None => write(json, printer, out)?,
    }
    WRITTEN
}

/// With no spaces, and with each fraction as a double.
fn write(json: Json, printer: Printer, out: &mut Vec<u8>) -> Option<()> {
    // The writer has escapes of its own, also for what lies beyond the basic plane.
    let quote = |Quoted(text, has_escape), out: &mut Vec<u8>| {
        out.extend([&b"\""[..], text, b"\""].into_iter().flatten());
        (!has_escape && text.iter().all(|&byte| byte < 0xf0)).then_some(())
    };
    match json.first() {
        b'"' => quote(json.string()?, out)?,
        opening @ (b'{' | b'[') => {
            let mut separator = None;
            out.push(opening);
            json.each(|key, value| {
                out.extend(separator.replace(b','));
                if opening == b'{' {
                    quote(key, out)?;
                    out.push(b':');
                }
                write(value, printer, out)
            })?;
            out.push(json.0[json.0.len() - 1]);
        }
        _ if json.0 == b"-0" => return None,
        b'-' | b'0'..=b'9' if !json.is_integer() => floating(
            str::from_utf8(json.0).ok()?.parse::<f64>().ok().filter(|value| value.is_finite())?,
            printer,
            out,
        )?,
        _ => out.extend_from_slice(json.0),
    }
    Some(())
}

fn get(signature: &Signature) -> Option<Function> {
    signature.expect(&[String, String], String)?;
    let (path, printer) = (path(signature.text(1)?)?, Printer::of(signature)?);
    let function = rewriting(move |text, out| {
        find(Json::document(text)?, &path)?.map_or(NULL, |found| write_result(found, printer, out))
    });
    Some(function.deferring(false))
}

/// A struct with each key's last value that is not null.
fn tuple(signature: &Signature) -> Option<Function> {
    let (fields, printer) =
        (vec![String; signature.args.len().checked_sub(1)?], Printer::of(signature)?);
    signature.expect(&vec![String; fields.len() + 1], Struct(fields.clone().into()))?;
    let names = (1..=fields.len()).map(|arg| Some(signature.text(arg)?.as_bytes().to_vec()));
    let names: Vec<Vec<u8>> = names.collect::<Option<_>>()?;
    let function = Function::new(move |args, rows| {
        let (text, mut found) = (reader(&args[0]), vec![None; rows * names.len()]);
        let mut read = |row: usize| {
            Json::document(text(row)).filter(|json| json.first() == b'{')?.each(|key, value| {
                let key = key.text()?;
                for (index, name) in names.iter().enumerate() {
                    if **name == *key && !value.is_null() {
                        found[index * rows + row] = Some(value);
                    }
                }
                Some(())
            })
        };
        let mut failed =
            BooleanBuffer::collect_bool(rows, |row| args[0].is_valid(row) && read(row).is_none());
        let columns = found.chunks(rows).map(|found| {
            let column = bytes(rows, None, |row, out| {
                found[row].map_or(NULL, |value| write_result(value, printer, out))
            });
            column.failed.iter().for_each(|own| failed = &failed | own);
            column.array
        });
        let array = pack_structs(&Batch { columns: columns.collect(), rows }, &fields, None);
        Computed { array, failed: Some(failed) }
    });
    Some(function.deferring(false))
}

fn array_length(signature: &Signature) -> Option<Function> {
    signature.expect(&[String], Int)?;
    let function = Function::new(|args, rows| {
        let text = reader(&args[0]);
        numbers(rows, args[0].nulls(rows), |row| {
            let mut count = 0i32;
            Json::document(text(row)).filter(|json| json.first() == b'[')?.each(|_, _| {
                count += 1;
                Some(())
            })?;
            Some(count)
        })
    });
    Some(function.deferring(false))
}

fn object_keys(signature: &Signature) -> Option<Function> {
    signature.expect(&[String], Array(String.into()))?;
    let function = rewriting(|text, out| {
        let mut keys = Vec::new();
        Json::document(text).filter(|json| json.first() == b'{')?.each(
            |Quoted(key, has_escape), _| {
                keys.push(key);
                (!has_escape).then_some(())
            },
        )?;
        write_strings(&keys, out);
        WRITTEN
    });
    Some(function.deferring(false))
}
