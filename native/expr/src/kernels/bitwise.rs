//! Bitwise operators and shifts.

use bellows_plan::DataType;

use super::match_integral;
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::vector::{Vector, map1, map2};

pub const FUNCTIONS: &[Descriptor] = &[
    function("bitwise_and", and),
    function("bitwise_not", not),
    function("bitwise_or", or),
    function("bitwise_xor", xor),
    function("shift_left", shift_left),
    function("shift_right", shift_right),
    function("shift_right_unsigned", shift_right_unsigned),
];

macro_rules! bitwise_operator {
    ($name:ident, $operator:tt) => {
        pub fn $name(signature: &Signature) -> Option<Function> {
            signature.is_uniform(2).then_some(())?;
            Some(match_integral!(signature.result, T => {
                Function::new(|args, rows| map2(args, rows, |a: T, b| a $operator b))
            }))
        }
    };
}

bitwise_operator!(and, &);
bitwise_operator!(or, |);
bitwise_operator!(xor, ^);

pub fn not(signature: &Signature) -> Option<Function> {
    signature.is_uniform(1).then_some(())?;
    Some(match_integral!(signature.result, T => Function::new(|args, _| map1(&args[0], |a: T| !a))))
}

/// Defines the binder of a shift. As in Java, the distance is taken modulo the type's width in
/// bits.
macro_rules! shift {
    ($name:ident, $int:expr, $long:expr) => {
        pub fn $name(signature: &Signature) -> Option<Function> {
            match (signature.args, signature.result) {
                ([DataType::Int, DataType::Int], DataType::Int) => {
                    Some(Function::new(|args, rows| {
                        map2(args, rows, |a: i32, by| $int(a, by as u32))
                    }))
                }
                ([DataType::Long, DataType::Int], DataType::Long) => {
                    Some(Function::new(|args, rows| {
                        // `map2` takes two vectors of one type, so widen the distance.
                        let by = Vector {
                            array: map1::<i32, _>(&args[1], i64::from).array,
                            constant: args[1].constant,
                        };
                        map2(&[args[0].clone(), by], rows, |a: i64, by| $long(a, by as u32))
                    }))
                }
                _ => None,
            }
        }
    };
}

shift!(shift_left, i32::wrapping_shl, i64::wrapping_shl);
shift!(shift_right, i32::wrapping_shr, i64::wrapping_shr);
shift!(shift_right_unsigned, |a, by| (a as u32).wrapping_shr(by) as i32, |a, by| (a as u64)
    .wrapping_shr(by)
    as i64);
