//! `CAST`. This file picks the submodule that handles a pair of source and target types.

mod nested;
mod numeric;
pub mod parse;
pub mod print;
mod temporal;

use bellows_plan::DataType;

use super::time::{SECOND, fields};
use crate::descriptor::{Descriptor, Intrinsic, function};
use crate::function::{Function, Signature};

pub const FUNCTIONS: &[Descriptor] = &[function("cast", bind).intrinsic(Intrinsic::Cast)];

pub fn bind(signature: &Signature) -> Option<Function> {
    let ([from], to) = (signature.args, signature.result) else { return None };
    let unchanged = || Some(Function::new(|args, _| args[0].array.clone().into()));
    match (from, to) {
        _ if from == to => unchanged(),
        (DataType::String, DataType::Binary) | (DataType::Binary, DataType::String) => unchanged(),
        (DataType::Void, _) => Some(Function::null(to)),
        _ if !from.is_flat() || !to.is_flat() => nested::bind(from, to, signature),
        (_, DataType::Timestamp) if from.is_integral() => fields::from_units(signature, SECOND),
        (DataType::String, _) => parse::bind(signature),
        (_, DataType::String) => print::bind(from, signature),
        (DataType::Date | DataType::Timestamp | DataType::TimestampNtz, _) => {
            temporal::bind(from, to, signature)
        }
        _ => numeric::bind(from, to, signature),
    }
}
