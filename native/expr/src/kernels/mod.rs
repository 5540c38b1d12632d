//! The table of functions. Each family's file holds its binders and kernels.

mod arithmetic;
mod bitwise;
mod cast;
pub mod comparison;
mod conditional;
pub mod decimal;
mod floating;
mod membership;
pub mod ordering;

use bellows_plan::{PlanError, unsupported};

use crate::function::{Binder, Function, Signature};

const FUNCTIONS: &[(&str, Binder)] = &[
    ("abs", arithmetic::abs),
    ("add", arithmetic::add),
    ("and", conditional::and),
    ("bitwise_and", bitwise::and),
    ("bitwise_not", bitwise::not),
    ("bitwise_or", bitwise::or),
    ("bitwise_xor", bitwise::xor),
    ("case_when", conditional::case_when),
    ("cast", cast::bind),
    ("check_overflow_in_sum", decimal::check_overflow_in_sum),
    ("coalesce", conditional::coalesce),
    ("decimal_divide_with_overflow_check", decimal::divide_with_overflow_check),
    ("divide", arithmetic::divide),
    ("equal", comparison::equal),
    ("equal_null_safe", comparison::equal_null_safe),
    ("greater", comparison::greater),
    ("greater_or_equal", comparison::greater_or_equal),
    ("greatest", comparison::greatest),
    ("in", membership::bind),
    ("integral_divide", arithmetic::integral_divide),
    ("is_nan", floating::is_nan),
    ("is_not_null", conditional::is_not_null),
    ("is_null", conditional::is_null),
    ("least", comparison::least),
    ("less", comparison::less),
    ("less_or_equal", comparison::less_or_equal),
    ("make_decimal", decimal::make_decimal),
    ("multiply", arithmetic::multiply),
    ("negate", arithmetic::negate),
    ("normalize_nan_and_zero", floating::normalize_nan_and_zero),
    ("not", conditional::not),
    ("or", conditional::or),
    ("pmod", arithmetic::pmod),
    ("remainder", arithmetic::remainder),
    ("shift_left", bitwise::shift_left),
    ("shift_right", bitwise::shift_right),
    ("shift_right_unsigned", bitwise::shift_right_unsigned),
    ("sqrt", floating::sqrt),
    ("subtract", arithmetic::subtract),
    ("try", conditional::try_eval),
    ("unscaled_value", decimal::unscaled_value),
];

/// The name of every function.
pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, _)| *name)
}

pub fn bind(name: &str, signature: &Signature) -> Result<Function, PlanError> {
    let binder = FUNCTIONS.iter().find(|(known, _)| *known == name).map(|(_, binder)| binder);
    binder.and_then(|binder| binder(signature)).ok_or_else(|| {
        let args: Vec<String> = signature.args.iter().map(ToString::to_string).collect();
        unsupported!("no native kernel for {name}({}) as {}", args.join(", "), signature.result)
    })
}

/// Matches on an integral type's layout, with `$T` naming its Rust type. Other layouts decline the call.
macro_rules! match_integral {
    ($data_type:expr, $T:ident => $body:expr) => {
        match $data_type {
            bellows_plan::DataType::Byte => {
                type $T = i8;
                $body
            }
            bellows_plan::DataType::Short => {
                type $T = i16;
                $body
            }
            bellows_plan::DataType::Int => {
                type $T = i32;
                $body
            }
            bellows_plan::DataType::Long => {
                type $T = i64;
                $body
            }
            _ => return None,
        }
    };
}

/// Like [`match_integral`], for `FLOAT` and `DOUBLE`.
macro_rules! match_floating {
    ($data_type:expr, $T:ident => $body:expr) => {
        match $data_type {
            bellows_plan::DataType::Float => {
                type $T = f32;
                $body
            }
            bellows_plan::DataType::Double => {
                type $T = f64;
                $body
            }
            _ => return None,
        }
    };
}

use {match_floating, match_integral};
