//! The state of a loop that is being emitted, and its primitives: parameters, loads, stores and exits.

use std::collections::HashMap;

use bellows_expr::{NodeId, Program};
use bellows_plan::Physical;

use cranelift_codegen::ir::types::{F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Type, Value};
use cranelift_frontend::{FunctionBuilder, Variable};

/// What the caller puts in one word of the parameters. Validity and booleans are a byte a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    Word(u64),
    Input(usize),
    InputValidity(usize),
    Output(usize),
    OutputValidity(usize),
    Selection,
    /// Where to store the row that it stops at, if it does.
    Stopped,
    /// Where to store how many rows passed, and then how many each filter but the last dropped.
    Counts,
    GroupIds,
    Slots,
    SlotMask,
    GroupRows,
}

/// A value of the current row: an `I64`, an `F64`, or for a boolean an `I8`.
#[derive(Clone, Copy)]
pub struct Val {
    pub bits: Value,
    /// The second word of a view, or of a wide decimal as it was loaded.
    pub high: Option<Value>,
    /// `None` if it is never null.
    pub valid: Option<Value>,
    /// The least and greatest that an integer can be.
    pub range: (i128, i128),
}

pub struct Emitter<'a> {
    pub builder: FunctionBuilder<'a>,
    pub program: &'a Program,
    pub inputs: &'a [NodeId],
    pub has_nulls: bool,
    pub known: HashMap<NodeId, Val>,
    pub row: Value,
    pub parameters: Vec<Parameter>,
    /// The address of the parameters.
    pub base: Value,
    /// How many more parameters may be kept in registers for the whole loop.
    pub spare: usize,
    pub exit: Block,
}

pub const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// The type that a layout is stored as, in one word or two.
pub fn stored_type(physical: Physical) -> Type {
    match physical {
        Physical::Bool | Physical::I8 => I8,
        Physical::I16 => I16,
        Physical::I32 | Physical::F32 => I32,
        Physical::F64 => F64,
        Physical::I64 | Physical::I128 | Physical::Bytes => I64,
    }
}

impl Emitter<'_> {
    pub fn counter(&mut self) -> Variable {
        let (variable, zero) = (self.builder.declare_var(I64), self.constant(0));
        self.builder.def_var(variable, zero);
        variable
    }

    pub fn increment(&mut self, counter: Variable) {
        let before = self.builder.use_var(counter);
        let after = self.builder.ins().iadd_imm_s(before, 1);
        self.builder.def_var(counter, after);
    }

    pub fn store_variables(
        &mut self,
        array: Parameter,
        words: impl Iterator<Item = (usize, Variable)>,
    ) {
        for (word, variable) in words {
            let (address, value) = (self.parameter(array), self.builder.use_var(variable));
            self.builder.ins().store(FLAGS, value, address, 8 * word as i32);
        }
    }

    pub fn constant(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(I64, value)
    }

    /// The first few, which every row needs, may be hoisted. Hoisting them all would only spill them.
    pub fn parameter_as(&mut self, parameter: Parameter, data_type: Type) -> Value {
        self.parameters.push(parameter);
        let flags = if self.spare > 0 { FLAGS.with_readonly().with_can_move() } else { FLAGS };
        self.spare = self.spare.saturating_sub(1);
        self.builder.ins().load(data_type, flags, self.base, 8 * (self.parameters.len() as i32 - 1))
    }

    pub fn parameter(&mut self, parameter: Parameter) -> Value {
        self.parameter_as(parameter, I64)
    }

    /// The address of an array's item.
    pub fn item(&mut self, array: Parameter, index: Value, width: usize) -> Value {
        let start = self.parameter(array);
        let offset = self.builder.ins().imul_imm_s(index, width as i64);
        self.builder.ins().iadd(start, offset)
    }

    /// Leaves the current row, and those after it, to the evaluator.
    pub fn stop_if(&mut self, condition: Value) {
        let rest = self.builder.create_block();
        self.builder.ins().brif(condition, self.exit, &[], rest, &[]);
        self.builder.switch_to_block(rest);
    }

    /// The value of `node` from an array of its type.
    pub fn load(&mut self, node: NodeId, array: Parameter, index: Value) -> Val {
        let data_type = self.program.data_type(node);
        let physical = data_type.physical();
        let address = self.item(array, index, physical.width());
        let mut bits = self.builder.ins().load(stored_type(physical), FLAGS, address, 0);
        if matches!(physical, Physical::I8 | Physical::I16 | Physical::I32) {
            bits = self.builder.ins().sextend(I64, bits);
        }
        let high =
            (physical.width() == 16).then(|| self.builder.ins().load(I64, FLAGS, address, 8));
        Val { bits, high, valid: None, range: data_type.integer_range().unwrap_or((0, 1)) }
    }

    /// Stores a value, or a byte of validity, in an array of the given layout.
    pub fn store(&mut self, value: Val, physical: Physical, array: Parameter, index: Value) {
        let address = self.item(array, index, physical.width());
        let bits = match physical {
            Physical::I8 | Physical::I16 | Physical::I32 => {
                self.builder.ins().ireduce(stored_type(physical), value.bits)
            }
            _ => value.bits,
        };
        self.builder.ins().store(FLAGS, bits, address, 0);
        if physical.width() == 16 {
            let high = self.high_word(value);
            self.builder.ins().store(FLAGS, high, address, 8);
        }
    }

    pub fn high_word(&mut self, value: Val) -> Value {
        value.high.unwrap_or_else(|| self.builder.ins().sshr_imm_u(value.bits, 63))
    }

    /// Both conditions, where `None` is true.
    pub fn both(&mut self, a: Option<Value>, b: Option<Value>) -> Option<Value> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.builder.ins().band(a, b)),
            _ => a.or(b),
        }
    }

    pub fn not(&mut self, condition: Value) -> Value {
        self.builder.ins().bxor_imm_u(condition, 1)
    }

    pub fn or_true(&mut self, condition: Option<Value>) -> Value {
        condition.unwrap_or_else(|| self.builder.ins().iconst(I8, 1))
    }

    /// `value` where `valid`, and otherwise `other`.
    pub fn or_else(&mut self, valid: Option<Value>, value: Value, other: Value) -> Value {
        valid.map_or(value, |valid| self.builder.ins().select(valid, value, other))
    }

    /// `value` where `valid`, and otherwise zero. Values with one validity share its mask.
    pub fn or_zero(&mut self, valid: Option<Value>, value: Value) -> Value {
        let Some(valid) = valid else { return value };
        let one = self.builder.ins().uextend(I64, valid);
        let (mask, bits) = (self.builder.ins().ineg(one), self.reinterpret(value, I64));
        let kept = self.builder.ins().band(bits, mask);
        self.reinterpret(kept, self.type_of(value))
    }

    /// For a condition that is hard to predict. Cranelift would branch to select a double.
    pub fn choose(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let data_type = self.type_of(a);
        let [a, b] = [a, b].map(|each| self.reinterpret(each, data_type.as_int()));
        let chosen = self.builder.ins().select(condition, a, b);
        self.reinterpret(chosen, data_type)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }

    pub fn reinterpret(&mut self, value: Value, data_type: Type) -> Value {
        match self.type_of(value) == data_type {
            true => value,
            false => self.builder.ins().bitcast(data_type, MemFlagsData::new(), value),
        }
    }
}
