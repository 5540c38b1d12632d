//! Boolean logic, null tests and conditionals. Most are special forms, so their binders only check
//! types.

use arrow_array::cast::AsArray;
use bellows_plan::DataType;

use crate::descriptor::{Descriptor, Intrinsic, function};
use crate::function::{Function, Signature, SpecialForm};
use crate::vector::boolean;

pub const FUNCTIONS: &[Descriptor] = &[
    function("and", and).intrinsic(Intrinsic::And),
    function("case_when", case_when).intrinsic(Intrinsic::CaseWhen),
    function("coalesce", coalesce).intrinsic(Intrinsic::Coalesce),
    function("is_not_null", is_not_null).intrinsic(Intrinsic::IsNotNull),
    function("is_null", is_null).intrinsic(Intrinsic::IsNull),
    function("not", not).intrinsic(Intrinsic::Not),
    function("or", or).intrinsic(Intrinsic::Or),
    function("try", try_eval),
];

fn is_logical(signature: &Signature, count: usize) -> bool {
    *signature.result == DataType::Boolean && signature.is_uniform(count)
}

pub fn and(signature: &Signature) -> Option<Function> {
    is_logical(signature, 2).then(|| Function::special_form(SpecialForm::And))
}

pub fn or(signature: &Signature) -> Option<Function> {
    is_logical(signature, 2).then(|| Function::special_form(SpecialForm::Or))
}

pub fn not(signature: &Signature) -> Option<Function> {
    is_logical(signature, 1).then(|| {
        Function::new(|args, rows| {
            boolean(!args[0].array.as_boolean().values(), args[0].nulls(rows)).into()
        })
    })
}

pub fn is_null(signature: &Signature) -> Option<Function> {
    let ([_], DataType::Boolean) = (signature.args, signature.result) else { return None };
    Some(Function::new(|args, rows| boolean(!&args[0].valid_rows(rows), None).into()))
}

pub fn is_not_null(signature: &Signature) -> Option<Function> {
    let ([_], DataType::Boolean) = (signature.args, signature.result) else { return None };
    Some(Function::new(|args, rows| boolean(args[0].valid_rows(rows), None).into()))
}

/// The arguments alternate between conditions and values. An unpaired last argument is the `ELSE`
/// value.
pub fn case_when(signature: &Signature) -> Option<Function> {
    let is_branch = |branch: &[DataType]| match branch {
        [DataType::Boolean, value] | [value] => value == signature.result,
        _ => false,
    };
    (signature.args.len() >= 2 && signature.args.chunks(2).all(is_branch))
        .then(|| Function::special_form(SpecialForm::CaseWhen))
}

pub fn coalesce(signature: &Signature) -> Option<Function> {
    signature
        .is_uniform(signature.args.len().max(1))
        .then(|| Function::special_form(SpecialForm::Coalesce))
}

pub fn try_eval(signature: &Signature) -> Option<Function> {
    signature.is_uniform(1).then(|| Function::special_form(SpecialForm::Try))
}
