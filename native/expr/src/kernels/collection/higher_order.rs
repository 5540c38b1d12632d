//! Binders of the higher-order functions. They only check types, and `lambdas.rs` evaluates the
//! calls.

use bellows_plan::DataType;

use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Lambda, Signature, SpecialForm};

pub const FUNCTIONS: &[Descriptor] = &[
    // `Search` holds the lambda result that ends the search: true for `exists`, false for `forall`.
    function("exists", |signature| bind(signature, Lambda::Search(true))),
    function("filter", |signature| bind(signature, Lambda::Filter)),
    function("forall", |signature| bind(signature, Lambda::Search(false))),
    function("lambda_variable", |signature| {
        signature.args.is_empty().then(|| Function::special_form(SpecialForm::LambdaVariable))
    }),
    function("transform", |signature| bind(signature, Lambda::Transform)),
];

fn bind(signature: &Signature, lambda: Lambda) -> Option<Function> {
    let [input, body, variables @ ..] = signature.args else { return None };
    // The type that `transform` would return. An array's lambda takes the element and perhaps its
    // index, and a map's lambda takes the key and the value.
    let transformed = match (input, variables) {
        (DataType::Array(element), [variable] | [variable, DataType::Int])
            if **element == *variable =>
        {
            DataType::Array(body.clone().into())
        }
        (DataType::Map(entry), _) if entry[..] == *variables => {
            DataType::Map([entry[0].clone(), body.clone()].into())
        }
        _ => return None,
    };
    let types_match = match lambda {
        Lambda::Transform => *signature.result == transformed,
        Lambda::Filter => *body == DataType::Boolean && signature.result == input,
        Lambda::Search(_) => {
            input.element().is_some()
                && variables.len() == 1
                && *body == DataType::Boolean
                && signature.result == body
        }
    };
    types_match.then(|| Function::special_form(SpecialForm::Lambda(lambda)))
}
