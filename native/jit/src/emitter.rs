//! The frame of a loop: its parameters, its row counter, its exits and its loads.
//!
//! A loop is `fn(parameters: *const u64, rows: usize)`, and is given at least one row. It returns
//! nothing, as tying its counter to the result's register would put moves on its back edge.

use std::collections::HashMap;

use bellows_expr::{NodeId, Program};
use bellows_plan::Physical;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, Block, Function, InstBuilder, MemFlagsData, Type, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use crate::{Grouping, Sink, cache};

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

pub struct Emitted {
    pub function: Function,
    pub parameters: Vec<Parameter>,
}

pub struct Emitter<'a> {
    pub builder: FunctionBuilder<'a>,
    pub program: &'a Program,
    pub inputs: &'a [NodeId],
    pub has_nulls: bool,
    pub known: HashMap<NodeId, Val>,
    pub row: Value,
    parameters: Vec<Parameter>,
    base: Value,
    /// How many more parameters may be kept in registers for the whole loop.
    spare: usize,
    exit: Block,
}

/// Those of x86-64, less the loop's own and a few for a row's values.
const FREE_REGISTERS: usize = 7;

pub const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

pub fn emit(
    program: &Program,
    inputs: &[NodeId],
    filters: &[NodeId],
    sink: &Sink,
    has_nulls: bool,
) -> Emitted {
    let mut function = Function::new();
    function.signature.call_conv = CallConv::SystemV;
    function.signature.params = vec![AbiParam::new(I64); 2];
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    let [entry, body, next, end, exit] = [(); 5].map(|()| builder.create_block());
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let (base, rows) = (builder.block_params(entry)[0], builder.block_params(entry)[1]);
    let (known, parameters) = (HashMap::new(), Vec::new());
    let mut emitter = Emitter {
        builder,
        program,
        inputs,
        has_nulls,
        known,
        row: rows,
        parameters,
        base,
        spare: 0,
        exit,
    };

    let (counter, passed) = (emitter.counter(), emitter.counter());
    let mut counts = vec![passed];
    counts.extend((1..filters.len()).map(|_| emitter.counter()));
    let registers = emitter.open_sink(sink);
    if matches!(sink, Sink::Update { grouping: Grouping::Single, .. }) {
        emitter.spare = FREE_REGISTERS.saturating_sub(registers.len() + counts.len());
    }
    emitter.builder.ins().jump(body, &[]);

    emitter.builder.switch_to_block(body);
    emitter.row = emitter.builder.use_var(counter);
    for (index, &filter) in filters.iter().enumerate() {
        let holds = emitter.holds(filter);
        let rest = emitter.builder.create_block();
        if let Some(&count) = counts.get(index + 1) {
            let dropped = emitter.builder.create_block();
            emitter.builder.ins().brif(holds, rest, &[], dropped, &[]);
            emitter.builder.switch_to_block(dropped);
            emitter.increment(count);
            emitter.builder.ins().jump(next, &[]);
        } else {
            emitter.builder.ins().brif(holds, rest, &[], next, &[]);
        }
        emitter.builder.switch_to_block(rest);
        emitter.assume(filter);
    }
    let position = (!filters.is_empty()).then(|| emitter.builder.use_var(passed));
    emitter.consume(sink, &registers, position);
    emitter.increment(passed);
    emitter.builder.ins().jump(next, &[]);

    emitter.builder.switch_to_block(next);
    let following = emitter.increment(counter);
    let has_more = emitter.builder.ins().icmp(IntCC::UnsignedLessThan, following, rows);
    emitter.builder.ins().brif(has_more, body, &[], end, &[]);

    for block in [end, exit] {
        emitter.builder.switch_to_block(block);
        emitter.builder.set_cold_block(block);
        if block == exit {
            emitter.store_variables(Parameter::Stopped, [(0, counter)].into_iter());
        }
        emitter.store_variables(Parameter::Counts, counts.iter().copied().enumerate());
        emitter.store_variables(Parameter::GroupRows, registers.iter().copied());
        emitter.builder.ins().return_(&[]);
    }
    let Emitter { mut builder, parameters, .. } = emitter;
    builder.seal_all_blocks();
    builder.finalize(cache::frontend_config());
    function.dfg.resolve_all_aliases();
    Emitted { function, parameters }
}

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
    fn counter(&mut self) -> Variable {
        let (variable, zero) = (self.builder.declare_var(I64), self.constant(0));
        self.builder.def_var(variable, zero);
        variable
    }

    fn increment(&mut self, counter: Variable) -> Value {
        let before = self.builder.use_var(counter);
        let after = self.builder.ins().iadd_imm_s(before, 1);
        self.builder.def_var(counter, after);
        after
    }

    fn store_variables(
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
}
