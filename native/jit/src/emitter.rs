//! The state that is needed while emitting a loop's IR, and the basic building blocks: parameters,
//! loads, stores and early exits.

use std::collections::HashMap;

use bellows_expr::{NodeId, Program};
use bellows_plan::PhysicalType;

use cranelift_codegen::ir::types::{F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Type, Value};
use cranelift_frontend::{FunctionBuilder, Variable};

/// The meaning of one word in the parameter array that the caller passes to a loop. Most parameters
/// are addresses. Validity and boolean arrays have one byte per row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    /// A value that is known when the loop is emitted, such as a literal or the address of a join's
    /// table. Passing it as a parameter keeps it out of the IR, so that the code can be reused.
    Word(u64),
    /// The values of the input with this index.
    Input(usize),
    InputValidity(usize),
    /// Where to store the values of the output with this index.
    Output(usize),
    OutputValidity(usize),
    /// Where to store the selection vector of the rows that pass the filters.
    Selection,
    /// Where to store the number of the row at which the loop stops early, if it does.
    StopRow,
    /// Where to store the number of rows that passed all filters, followed by the number that each
    /// filter except the last dropped.
    Counts,
    /// Each row's group id, for [`crate::Grouping::GroupIds`].
    GroupIds,
    /// The hash table's slots.
    Slots,
    /// The number of slots minus one.
    SlotMask,
    /// The hash table's rows.
    GroupRows,
}

/// The value of an expression on the current row.
#[derive(Clone, Copy)]
pub struct RowValue {
    /// An `I64`, an `F64` or, for a boolean, an `I8`.
    pub bits: Value,
    /// The upper word of a string view, or of a 128-bit decimal that has not been narrowed.
    pub high: Option<Value>,
    /// 1 if the value is not null, and 0 if it is. `None` if the value is never null.
    pub valid: Option<Value>,
    /// For an integer, the smallest and largest value that it can have.
    pub range: (i128, i128),
}

/// Emits the Cranelift IR of one loop. `expression.rs`, `sink.rs` and `row_loop.rs` add further
/// methods.
pub struct Emitter<'a> {
    pub builder: FunctionBuilder<'a>,
    pub program: &'a Program,
    /// The nodes that the loop loads from arrays instead of computing.
    pub inputs: &'a [NodeId],
    /// Whether the loop is the variant for inputs with nulls.
    pub has_nulls: bool,
    /// The nodes that have already been emitted for the current row.
    pub emitted: HashMap<NodeId, RowValue>,
    /// The number of the current row.
    pub row: Value,
    /// The parameters requested so far, in the order of the parameter array.
    pub parameters: Vec<Parameter>,
    /// The address of the parameter array.
    pub parameters_address: Value,
    /// How many more parameter loads may be hoisted out of the loop and kept in registers.
    pub spare_registers: usize,
    /// The block to jump to in order to stop early.
    pub stop_block: Block,
}

/// The flags of loads and stores, which never trap.
pub const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// The Cranelift type in which a layout is loaded and stored. A 16-byte layout uses two `I64`s.
pub fn stored_type(physical: PhysicalType) -> Type {
    match physical {
        PhysicalType::Bool | PhysicalType::I8 => I8,
        PhysicalType::I16 => I16,
        PhysicalType::I32 | PhysicalType::F32 => I32,
        PhysicalType::F64 => F64,
        PhysicalType::I64 | PhysicalType::I128 | PhysicalType::Bytes => I64,
    }
}

impl Emitter<'_> {
    /// Declares an `I64` variable that starts at zero.
    pub fn declare_counter(&mut self) -> Variable {
        let (variable, zero) = (self.builder.declare_var(I64), self.constant(0));
        self.builder.def_var(variable, zero);
        variable
    }

    pub fn increment(&mut self, counter: Variable) {
        let before = self.builder.use_var(counter);
        let after = self.builder.ins().iadd_imm_s(before, 1);
        self.builder.def_var(counter, after);
    }

    /// Stores each variable at its word index in `array`.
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

    /// Adds a parameter, and loads it as `data_type`.
    ///
    /// Only the first few loads, which every row needs, may be hoisted out of the loop. Hoisting
    /// all of them would just make the register allocator spill them to the stack.
    pub fn parameter_as(&mut self, parameter: Parameter, data_type: Type) -> Value {
        self.parameters.push(parameter);
        let flags =
            if self.spare_registers > 0 { FLAGS.with_readonly().with_can_move() } else { FLAGS };
        self.spare_registers = self.spare_registers.saturating_sub(1);
        self.builder.ins().load(
            data_type,
            flags,
            self.parameters_address,
            8 * (self.parameters.len() as i32 - 1),
        )
    }

    pub fn parameter(&mut self, parameter: Parameter) -> Value {
        self.parameter_as(parameter, I64)
    }

    /// The address of the element at `index` in an array of `width`-byte elements.
    pub fn element_address(&mut self, array: Parameter, index: Value, width: usize) -> Value {
        let start = self.parameter(array);
        let offset = self.builder.ins().imul_imm_s(index, width as i64);
        self.builder.ins().iadd(start, offset)
    }

    /// Exits the loop if `condition` is true, leaving the current row and all later rows to the
    /// evaluator.
    pub fn stop_if(&mut self, condition: Value) {
        let rest = self.builder.create_block();
        self.builder.ins().brif(condition, self.stop_block, &[], rest, &[]);
        self.builder.switch_to_block(rest);
    }

    /// Loads the element at `index` from an array that has the type of `node`. Integers are
    /// sign-extended to 64 bits.
    pub fn load(&mut self, node: NodeId, array: Parameter, index: Value) -> RowValue {
        let data_type = self.program.data_type(node);
        let physical = data_type.physical();
        let address = self.element_address(array, index, physical.width());
        let mut bits = self.builder.ins().load(stored_type(physical), FLAGS, address, 0);
        if matches!(physical, PhysicalType::I8 | PhysicalType::I16 | PhysicalType::I32) {
            bits = self.builder.ins().sextend(I64, bits);
        }
        let high =
            (physical.width() == 16).then(|| self.builder.ins().load(I64, FLAGS, address, 8));
        RowValue { bits, high, valid: None, range: data_type.integer_range().unwrap_or((0, 1)) }
    }

    /// Stores a value, or a validity byte, at `index` in an array with the given layout.
    pub fn store(
        &mut self,
        value: RowValue,
        physical: PhysicalType,
        array: Parameter,
        index: Value,
    ) {
        let address = self.element_address(array, index, physical.width());
        let bits = match physical {
            PhysicalType::I8 | PhysicalType::I16 | PhysicalType::I32 => {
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

    /// The upper 64 bits of a 128-bit value. For a narrowed value, this is its sign extension.
    pub fn high_word(&mut self, value: RowValue) -> Value {
        value.high.unwrap_or_else(|| self.builder.ins().sshr_imm_u(value.bits, 63))
    }

    /// The AND of two conditions, where `None` means always true.
    pub fn and_conditions(&mut self, a: Option<Value>, b: Option<Value>) -> Option<Value> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.builder.ins().band(a, b)),
            _ => a.or(b),
        }
    }

    pub fn not(&mut self, condition: Value) -> Value {
        self.builder.ins().bxor_imm_u(condition, 1)
    }

    /// Returns `condition`, or the constant true for `None`.
    pub fn or_true(&mut self, condition: Option<Value>) -> Value {
        condition.unwrap_or_else(|| self.builder.ins().iconst(I8, 1))
    }

    /// Returns `value` if `valid` is true or `None`, and otherwise `other`.
    pub fn or_else(&mut self, valid: Option<Value>, value: Value, other: Value) -> Value {
        valid.map_or(value, |valid| self.builder.ins().select(valid, value, other))
    }

    /// Returns `value` if `valid` is true or `None`, and otherwise zero. This uses a bit mask,
    /// which all values with the same validity share.
    pub fn or_zero(&mut self, valid: Option<Value>, value: Value) -> Value {
        let Some(valid) = valid else { return value };
        let zero_or_one = self.builder.ins().uextend(I64, valid);
        let (mask, bits) = (self.builder.ins().ineg(zero_or_one), self.reinterpret(value, I64));
        let masked = self.builder.ins().band(bits, mask);
        self.reinterpret(masked, self.type_of(value))
    }

    /// Selects `a` or `b` without a branch, for a condition that is hard to predict. Doubles are
    /// selected as integers, because Cranelift would emit a branch to select a double.
    pub fn select_branchless(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let data_type = self.type_of(a);
        let [a, b] = [a, b].map(|value| self.reinterpret(value, data_type.as_int()));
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
