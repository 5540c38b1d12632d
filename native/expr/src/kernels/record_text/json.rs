//! Prints nested values as Spark's Jackson generator does.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use bellows_plan::DataType;
use bellows_vector::nested::{Lists, field};

use super::{Formats, Printer};
use crate::function::{Function, Signature};
use crate::kernels::string::utf8;
use crate::rowwise::{WRITTEN, bytes};

/// Appends a JSON string, escaped as Jackson escapes it.
fn put_json_string(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let is_special = |byte: u8| (byte < 0x20) | (byte == b'"') | (byte == b'\\');
    out.push(b'"');
    if utf8::valid(text)?.iter().fold(false, |found, &byte| found | is_special(byte)) {
        for &byte in text {
            match b"\"\\\x08\t\n\x0c\r".iter().position(|&special| special == byte) {
                Some(index) => out.extend_from_slice(&[b'\\', b"\"\\btnfr"[index]]),
                None if byte < 0x20 => out.extend_from_slice(format!("\\u{byte:04X}").as_bytes()),
                None => out.push(byte),
            }
        }
    } else {
        out.extend_from_slice(text);
    }
    out.push(b'"');
    Some(())
}

struct JsonWriter {
    formats: Formats,
    /// Each field's name in quotes and a colon, in pre-order.
    keys: Vec<Vec<u8>>,
    omits_nulls: bool,
}

impl JsonWriter {
    /// Like [`Self::printer`], but also prints a null.
    fn nullable<'a>(
        &'a self,
        array: &ArrayRef,
        data_type: &DataType,
        keys: &mut &'a [Vec<u8>],
    ) -> Printer<'a> {
        let print = self.printer(array, data_type, keys);
        let Some(nulls) = array.nulls().cloned() else { return print };
        Box::new(move |row, out| {
            if nulls.is_valid(row) {
                return print(row, out);
            }
            out.extend_from_slice(b"null");
            Some(())
        })
    }

    /// Takes the names of the type's fields from the start of `keys`.
    fn printer<'a>(
        &'a self,
        array: &ArrayRef,
        data_type: &DataType,
        keys: &mut &'a [Vec<u8>],
    ) -> Printer<'a> {
        /// Ends a list whose items were each followed by a comma.
        fn close(bracket: u8, out: &mut Vec<u8>) -> Option<()> {
            out.pop_if(|last| *last == b',');
            out.push(bracket);
            Some(())
        }
        match data_type {
            DataType::Struct(types) => {
                let members = types.iter().enumerate().map(|(index, field_type)| {
                    let key = keys.split_off_first().expect("every field has a name");
                    let column = field(array, types, index);
                    let omitted = column.nulls().filter(|_| self.omits_nulls).cloned();
                    (key, omitted, self.nullable(&column, field_type, keys))
                });
                let members: Vec<_> = members.collect();
                Box::new(move |row, out| {
                    out.push(b'{');
                    for (key, omitted, print) in &members {
                        if omitted.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                            out.extend_from_slice(key);
                            print(row, out)?;
                            out.push(b',');
                        }
                    }
                    close(b'}', out)
                })
            }
            DataType::Array(element) => {
                let lists = Lists::of_arrays(array, element);
                let print = self.nullable(&lists.elements, element, keys);
                Box::new(move |row, out| {
                    out.push(b'[');
                    for index in lists.range(row) {
                        print(index, out)?;
                        out.push(b',');
                    }
                    close(b']', out)
                })
            }
            DataType::Map(entry) => {
                let [names, lists] = [0, 1].map(|side| Lists::of_maps(array, side, &entry[side]));
                let print_name = self.printer(&names.elements, &entry[0], keys);
                let print = self.nullable(&lists.elements, &entry[1], keys);
                Box::new(move |row, out| {
                    out.push(b'{');
                    for index in lists.range(row) {
                        print_name(index, out)?;
                        out.push(b':');
                        print(index, out)?;
                        out.push(b',');
                    }
                    close(b'}', out)
                })
            }
            DataType::String => {
                let strings = array.as_binary_view().clone();
                Box::new(move |row, out| put_json_string(strings.value(row), out))
            }
            DataType::Date | DataType::Timestamp | DataType::TimestampNtz => {
                let print = self.formats.printer(array, data_type);
                Box::new(move |row, out| {
                    out.push(b'"');
                    print(row, out).map(|()| out.push(b'"'))
                })
            }
            _ => self.formats.printer(array, data_type),
        }
    }
}

fn count_fields(data_type: &DataType) -> usize {
    let own = if let DataType::Struct(fields) = data_type { fields.len() } else { 0 };
    own + data_type.children().iter().map(count_fields).sum::<usize>()
}

pub fn to_json(signature: &Signature) -> Option<Function> {
    let data_type = signature.args.first().filter(|value| value.is_nested())?.clone();
    let key = |arg| {
        let mut key = Vec::new();
        put_json_string(signature.literal_text(arg)?.as_bytes(), &mut key)?;
        key.push(b':');
        Some(key)
    };
    let keys: Vec<Vec<u8>> = (1..signature.args.len()).map(key).collect::<Option<_>>()?;
    // A time is printed between quotes as it is, so its pattern must need no escapes.
    let needs_escape =
        |text: &String| text.bytes().any(|byte| matches!(byte, ..0x20 | b'"' | b'\\'));
    (keys.len() == count_fields(&data_type) && !signature.options.values().any(needs_escape))
        .then_some(())?;
    let omits_nulls = signature.option("ignoreNullFields")? == "true";
    let writer = JsonWriter { formats: Formats::new(signature)?, keys, omits_nulls };
    let function = Function::new(move |args, rows| {
        let print = writer.printer(&args[0].to_array(rows), &data_type, &mut &writer.keys[..]);
        bytes(rows, args[0].nulls(rows), |row, out| print(row, out).and(WRITTEN))
    });
    Some(function.deferring())
}
