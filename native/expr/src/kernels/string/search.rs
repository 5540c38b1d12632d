//! `contains`, `startswith` and `endswith`, which compare bytes.

use arrow_buffer::BooleanBuffer;
use bellows_plan::{DataType, Value};
use memchr::memmem::{self, Finder};

use super::{bytes_reader, test_bytes};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::vector::{any_null, boolean};

pub const FUNCTIONS: &[Descriptor] = &[
    function("contains", contains),
    function("ends_with", ends_with),
    function("starts_with", starts_with),
];

fn bind(
    signature: &Signature,
    f: impl Fn(&[u8], &[u8]) -> bool + Send + Sync + 'static,
) -> Option<Function> {
    signature.has_types(&[DataType::String, DataType::String], DataType::Boolean).then_some(())?;
    Some(Function::new(move |args, rows| {
        let (text, sought) = (bytes_reader(&args[0]), bytes_reader(&args[1]));
        boolean(
            BooleanBuffer::collect_bool(rows, |row| f(text(row), sought(row))),
            any_null(args, rows),
        )
        .into()
    }))
}

/// Tests the first byte before it calls `memcmp`, because that is cheaper and most rows differ
/// there.
pub fn starts_with(signature: &Signature) -> Option<Function> {
    bind(signature, |text, prefix| {
        prefix.is_empty() || (text.first() == prefix.first() && text.starts_with(prefix))
    })
}

pub fn ends_with(signature: &Signature) -> Option<Function> {
    bind(signature, |text, suffix| {
        suffix.is_empty() || (text.last() == suffix.last() && text.ends_with(suffix))
    })
}

pub fn contains(signature: &Signature) -> Option<Function> {
    let general = bind(signature, |text, sought| memmem::find(text, sought).is_some())?;
    let Some(Value::Bytes(sought)) = signature.literals[1] else { return Some(general) };
    let finder = Finder::new(&**sought).into_owned();
    Some(Function::new(move |args, rows| {
        test_bytes(&args[0], rows, |text| finder.find(text).is_some())
    }))
}
