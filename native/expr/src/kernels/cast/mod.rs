//! `CAST`, by the kinds of type that it goes between.

mod numeric;

use bellows_batch::repeat;
use bellows_plan::{DataType, Value};

use crate::function::{Function, Signature};

pub fn bind(signature: &Signature) -> Option<Function> {
    let ([from], to) = (signature.args, signature.result) else { return None };
    if from == to {
        return Some(Function::new(|args, _| args[0].array.clone().into()));
    }
    if *from == DataType::Void {
        let physical = to.physical();
        return Some(Function::new(move |_, rows| repeat(&Value::Null, physical, rows).into()));
    }
    numeric::bind(from, to, signature.mode)
}
