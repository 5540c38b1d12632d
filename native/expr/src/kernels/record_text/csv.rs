//! Prints structs as Spark's univocity generator does.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use bellows_plan::DataType;
use bellows_vector::nested::field;

use super::{Formats, Printer};
use crate::function::{Function, Signature};
use crate::kernels::string::utf8;
use crate::rowwise::{WRITTEN, bytes};

/// The options of Spark's CSV writer.
struct CsvWriter {
    delimiter: u8,
    quote: u8,
    escape: u8,
    /// A line's first field is quoted if it starts with this.
    comment: u8,
    null_value: Vec<u8>,
}

impl CsvWriter {
    /// Puts the field that starts at `start` in quotes, if it needs them. Defers a field that the
    /// writer might trim, or that has a control or an escape character.
    fn finish_field(&self, start: usize, is_first: bool, out: &mut Vec<u8>) -> Option<()> {
        let text = &out[start..];
        let (&[first, ..], &[.., last]) = (text, text) else {
            out.extend_from_slice(b"\"\"");
            return Some(());
        };
        let is_special = |byte: u8| {
            (byte < 0x20) | (byte == self.delimiter) | (byte == self.quote) | (byte == self.escape)
        };
        (first > b' ' && last > b' ' && !(is_first && first == self.comment)).then_some(())?;
        if text.iter().fold(false, |found, &byte| found | is_special(byte)) {
            let text = out.split_off(start);
            out.push(self.quote);
            for byte in text {
                if byte == self.quote {
                    out.push(self.escape);
                } else if byte != self.delimiter && is_special(byte) {
                    return None;
                }
                out.push(byte);
            }
            out.push(self.quote);
        }
        Some(())
    }
}

pub fn to_csv(signature: &Signature) -> Option<Function> {
    // Spark writes no line for a lone null.
    let [DataType::Struct(types)] = signature.args else { return None };
    (types.len() > 1 && !types.iter().any(DataType::is_nested)).then_some(())?;
    let byte =
        |option| <[u8; 1]>::try_from(signature.option(option)?.as_bytes()).ok().map(|[byte]| byte);
    let writer = CsvWriter {
        delimiter: byte("delimiter")
            .filter(|&byte| byte == b'\t' || byte.is_ascii_punctuation())?,
        quote: byte("quote").filter(|&byte| byte == b'"')?,
        escape: byte("escape").filter(|byte| b"\"\\".contains(byte))?,
        comment: byte("comment")?,
        null_value: signature
            .option("nullValue")
            .filter(|text| text.bytes().all(|byte| byte.is_ascii_alphanumeric()))?
            .into(),
    };
    (![writer.quote, writer.escape].contains(&writer.delimiter)).then_some(())?;
    let (formats, types) = (Formats::new(signature)?, types.clone());
    let function = Function::new(move |args, rows| {
        let structs = args[0].to_array(rows);
        let columns = types.iter().enumerate().map(|(index, data_type)| {
            let column = field(&structs, &types, index);
            let print: Printer = match column.as_binary_view_opt().cloned() {
                Some(strings) => Box::new(move |row, out| {
                    utf8::valid(strings.value(row)).map(|text| out.extend_from_slice(text))
                }),
                None => formats.printer(&column, data_type),
            };
            (column.nulls().cloned(), print)
        });
        let columns: Vec<_> = columns.collect();
        bytes(rows, args[0].nulls(rows), |row, out| {
            for (index, (nulls, print)) in columns.iter().enumerate() {
                out.extend((index > 0).then_some(writer.delimiter));
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    out.extend_from_slice(&writer.null_value);
                } else {
                    let start = out.len();
                    print(row, out)?;
                    writer.finish_field(start, index == 0, out)?;
                }
            }
            WRITTEN
        })
    });
    Some(function.deferring())
}
