//! The signatures of the higher-order functions, which the evaluator runs itself.

use bellows_plan::DataType;

use crate::descriptor::{Descriptor, function};
use crate::function::{Form, Function, Lambda, Signature};

pub const FUNCTIONS: &[Descriptor] = &[
    function("exists", |signature| bind(signature, Lambda::Search(true))),
    function("filter", |signature| bind(signature, Lambda::Filter)),
    function("forall", |signature| bind(signature, Lambda::Search(false))),
    function("lambda_variable", |signature| {
        signature.args.is_empty().then(|| Function::form(Form::Variable))
    }),
    function("transform", |signature| bind(signature, Lambda::Transform)),
];

fn bind(signature: &Signature, lambda: Lambda) -> Option<Function> {
    let [input, body, variables @ ..] = signature.args else { return None };
    let transformed = match (input, variables) {
        (DataType::Array(element), [own] | [own, DataType::Int]) if **element == *own => {
            DataType::Array(body.clone().into())
        }
        (DataType::Map(entry), _) if entry[..] == *variables => {
            DataType::Map([entry[0].clone(), body.clone()].into())
        }
        _ => return None,
    };
    let is_typed = match lambda {
        Lambda::Transform => *signature.result == transformed,
        Lambda::Filter => *body == DataType::Boolean && signature.result == input,
        Lambda::Search(_) => {
            input.element().is_some()
                && variables.len() == 1
                && *body == DataType::Boolean
                && signature.result == body
        }
    };
    is_typed.then(|| Function::form(Form::Lambda(lambda)))
}
