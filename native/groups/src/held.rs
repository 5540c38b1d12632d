//! Accumulators that keep one of their input's values, of any type, outside the table's rows.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use bellows_batch::value_at;
use bellows_plan::{Physical, Value};

use crate::Targets;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Held {
    /// For the layouts that fit no word: booleans, wide decimals and strings.
    Min,
    Max,
    /// These count the rows on which a second argument is not null.
    First,
    Last,
}

impl Held {
    /// Returns by how many bytes the states' strings may have grown.
    pub fn update(
        self,
        states: &mut [Option<Value>],
        targets: Targets,
        args: &[ArrayRef],
        physical: Physical,
    ) -> usize {
        let array = &args[0];
        let order = |row: usize, held: &Value| match (held, array.as_binary_view_opt()) {
            (Value::Bytes(held), Some(strings)) => strings.value(row).cmp(held),
            _ => match (value_at(array, physical, row), held) {
                (Value::Integer(value), Value::Integer(held)) => value.cmp(held),
                (Value::Boolean(value), Value::Boolean(held)) => value.cmp(held),
                _ => Ordering::Equal,
            },
        };
        let size = |value: &Option<Value>| match value {
            Some(Value::Bytes(bytes)) => bytes.len() + 16,
            _ => 0,
        };
        let mut grown = 0;
        targets.visit(states, 1, 0..1, args[args.len() - 1].nulls(), |state, row| {
            let replaces = state[0].as_ref().is_none_or(|held| match self {
                Self::Min => order(row, held).is_lt(),
                Self::Max => order(row, held).is_gt(),
                Self::First => false,
                Self::Last => true,
            });
            if replaces {
                let value = Some(value_at(array, physical, row));
                grown += size(&value).saturating_sub(size(&state[0]));
                state[0] = value;
            }
        });
        grown
    }
}
