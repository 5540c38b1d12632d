//! Emits what becomes of a row that passed the filters: its outputs, or its group's update.

use bellows_expr::NodeId;
use bellows_groups::{Accumulator, HASH_FACTOR, KeyLayout, Kind};
use bellows_plan::Physical;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};
use cranelift_frontend::Variable;

use crate::emitter::{Emitter, FLAGS, Parameter, Val};
use crate::operation::Ring;
use crate::{Grouping, Sink};

/// The words of a single group's state that the loop keeps in registers.
pub type Registers = Vec<(usize, Variable)>;

#[derive(Clone, Copy)]
enum State<'a> {
    Registers(&'a Registers),
    /// The address of a table row.
    Row(Value),
}

fn word_type(accumulator: &Accumulator) -> Type {
    if accumulator.result.is_floating() { F64 } else { I64 }
}

/// Whether an update can stop the loop.
fn is_checked(accumulator: &Accumulator) -> bool {
    matches!(accumulator.kind, Kind::SumLong { checked: true } | Kind::SumGuarded(_))
}

impl Emitter<'_> {
    pub fn open_sink(&mut self, sink: &Sink) -> Registers {
        let Sink::Update { grouping: Grouping::Single, updates, .. } = sink else {
            return Vec::new();
        };
        let (row, mut registers) = (self.parameter(Parameter::GroupRows), Vec::new());
        for (accumulator, _) in updates {
            for word in accumulator.word..accumulator.word + accumulator.words() {
                let variable = self.builder.declare_var(word_type(accumulator));
                let value =
                    self.builder.ins().load(word_type(accumulator), FLAGS, row, 8 * word as i32);
                self.builder.def_var(variable, value);
                registers.push((word, variable));
            }
        }
        registers
    }

    /// `position` is the row's place among those that passed, if there are filters.
    pub fn consume(&mut self, sink: &Sink, registers: &Registers, position: Option<Value>) {
        match sink {
            Sink::Rows(outputs) => self.write_outputs(outputs, position),
            Sink::Update { grouping, updates, stride } => {
                let state = match grouping {
                    Grouping::Single => State::Registers(registers),
                    Grouping::Keys(keys, layout) => {
                        State::Row(self.find_group(keys, layout, *stride))
                    }
                    Grouping::Given => {
                        let address = self.item(Parameter::GroupIds, self.row, 4);
                        let id = self.builder.ins().uload32(FLAGS, address, 0);
                        State::Row(self.item(Parameter::GroupRows, id, 8 * stride))
                    }
                };
                self.update_group(state, updates);
            }
        }
    }

    fn write_outputs(&mut self, outputs: &[NodeId], position: Option<Value>) {
        if let Some(position) = position {
            self.store(Val::new(self.row, None), Physical::I32, Parameter::Selection, position);
        }
        let position = position.unwrap_or(self.row);
        for (index, &node) in outputs.iter().enumerate() {
            let value = self.value(node);
            self.store(
                value,
                self.program.data_type(node).physical(),
                Parameter::Output(index),
                position,
            );
            if let Some(valid) = value.valid {
                self.store(
                    Val::new(valid, None),
                    Physical::Bool,
                    Parameter::OutputValidity(index),
                    position,
                );
            }
        }
    }

    /// The words that `KeyLayout` packs the row's key into.
    fn pack(&mut self, keys: &[NodeId], layout: &KeyLayout) -> Vec<Value> {
        let zero = self.constant(0);
        let mut words = vec![zero; layout.words];
        for (&key, field) in keys.iter().zip(&layout.fields) {
            let value = self.value(key);
            let mut parts = vec![match field.physical {
                Physical::Bool => self.builder.ins().uextend(I64, value.bits),
                Physical::F64 => self.builder.ins().bitcast(I64, MemFlagsData::new(), value.bits),
                physical if physical.width() < 8 => {
                    self.builder.ins().band_imm_u(value.bits, (1i64 << (8 * physical.width())) - 1)
                }
                _ => value.bits,
            }];
            if field.physical.width() == 16 {
                parts.push(self.high_word(value));
            }
            parts.iter_mut().for_each(|part| *part = self.or_else(value.valid, *part, zero));
            if field.physical == Physical::Bytes {
                // The table knows a longer string by a view of its own.
                let length = self.builder.ins().ireduce(I32, parts[0]);
                let most = bellows_batch::MAX_INLINE as i64;
                let is_long =
                    self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, length, most);
                self.stop_if(is_long);
            }
            let mut placed: Vec<(usize, Value)> = (field.bit..).step_by(64).zip(parts).collect();
            if let (Some(bit), Some(valid)) = (field.null_bit, value.valid) {
                let is_null = self.not(valid);
                placed.push((bit, self.builder.ins().uextend(I64, is_null)));
            }
            for (bit, part) in placed {
                let shifted = self.builder.ins().ishl_imm_u(part, (bit % 64) as i64);
                words[bit / 64] = self.builder.ins().bor(words[bit / 64], shifted);
            }
        }
        words
    }

    /// The address of the key's row, found as `KeyTable` finds it. Stops at a new key.
    fn find_group(&mut self, keys: &[NodeId], layout: &KeyLayout, stride: usize) -> Value {
        let words = self.pack(keys, layout);
        let (zero, factor) = (self.constant(0), self.constant(HASH_FACTOR as i64));
        let hash = words.iter().fold(zero, |hash, &word| {
            let mixed = self.builder.ins().bxor(hash, word);
            let (low, high) =
                (self.builder.ins().imul(mixed, factor), self.builder.ins().umulhi(mixed, factor));
            self.builder.ins().bxor(low, high)
        });
        let tag = self.builder.ins().ushr_imm_u(hash, 32);
        let [search, collided, found] = [(); 3].map(|()| self.builder.create_block());
        let unmasked = self.builder.append_block_param(search, I64);
        self.builder.ins().jump(search, &[tag.into()]);

        self.builder.switch_to_block(search);
        let mask = self.parameter(Parameter::SlotMask);
        let position = self.builder.ins().band(unmasked, mask);
        let slot = self.item(Parameter::Slots, position, 8);
        let number = self.builder.ins().uload32(FLAGS, slot, 0);
        let is_free = self.builder.ins().icmp_imm_s(IntCC::Equal, number, 0);
        self.stop_if(is_free);
        let id = self.builder.ins().iadd_imm_s(number, -1);
        let row = self.item(Parameter::GroupRows, id, 8 * stride);
        let difference = words.iter().zip(0..).fold(zero, |difference, (&word, index)| {
            let known = self.builder.ins().load(I64, FLAGS, row, 8 * index);
            let differing = self.builder.ins().bxor(known, word);
            self.builder.ins().bor(difference, differing)
        });
        self.builder.ins().brif(difference, collided, &[], found, &[]);

        self.builder.switch_to_block(collided);
        self.builder.set_cold_block(collided);
        let following = self.builder.ins().iadd_imm_s(position, 1);
        self.builder.ins().jump(search, &[following.into()]);

        self.builder.switch_to_block(found);
        row
    }

    /// Whatever can stop the loop comes before the first write, so that a row is added whole or not at all.
    fn update_group(&mut self, state: State, updates: &[(Accumulator, NodeId)]) {
        let inputs: Vec<Val> = updates.iter().map(|(_, node)| self.value(*node)).collect();
        let all = || updates.iter().map(|(accumulator, _)| accumulator).zip(&inputs);
        let checked = all().filter(|(each, _)| is_checked(each));
        let checked: Vec<_> =
            checked.map(|(each, &input)| (each, self.updated(state, each, input))).collect();
        for (accumulator, words) in checked {
            self.write_state(state, accumulator, &words);
        }
        for (accumulator, &input) in all().filter(|(each, _)| !is_checked(each)) {
            let words = self.updated(state, accumulator, input);
            self.write_state(state, accumulator, &words);
        }
    }

    fn register(registers: &Registers, word: usize) -> Variable {
        registers.iter().find(|(own, _)| *own == word).expect("every word has a register").1
    }

    fn read_state(&mut self, state: State, accumulator: &Accumulator, index: usize) -> Value {
        let word = accumulator.word + index;
        match state {
            State::Registers(registers) => self.builder.use_var(Self::register(registers, word)),
            State::Row(row) => {
                self.builder.ins().load(word_type(accumulator), FLAGS, row, 8 * word as i32)
            }
        }
    }

    fn write_state(&mut self, state: State, accumulator: &Accumulator, words: &[Value]) {
        for (word, &value) in (accumulator.word..).zip(words) {
            match state {
                State::Registers(registers) => {
                    self.builder.def_var(Self::register(registers, word), value)
                }
                State::Row(row) => _ = self.builder.ins().store(FLAGS, value, row, 8 * word as i32),
            }
        }
    }

    /// The first words of an accumulator's state once it has taken `input`.
    fn updated(&mut self, state: State, accumulator: &Accumulator, input: Val) -> Vec<Value> {
        let (held, zero, valid) =
            (self.read_state(state, accumulator, 0), self.constant(0), input.valid);
        match accumulator.kind {
            Kind::Count => {
                let counts = self.or_true(valid);
                let one = self.builder.ins().uextend(I64, counts);
                vec![self.builder.ins().iadd(held, one)]
            }
            Kind::SumLong { checked } => {
                let addend = Val { bits: self.or_else(valid, input.bits, zero), ..input };
                vec![match checked {
                    true => self.checked(Ring::Add, Val::new(held, None), addend).bits,
                    false => self.builder.ins().iadd(held, addend.bits),
                }]
            }
            Kind::SumDouble => {
                let sum = self.builder.ins().fadd(held, input.bits);
                vec![self.or_else(valid, sum, held)]
            }
            Kind::SumWide | Kind::SumGuarded(_) => {
                let low = self.or_else(valid, input.bits, zero);
                let high = input.high.map(|high| self.or_else(valid, high, zero));
                let high = self.high_word(Val { bits: low, high, ..input });
                let held_high = self.read_state(state, accumulator, 1);
                let (total, addend) = (
                    self.builder.ins().iconcat(held, held_high),
                    self.builder.ins().iconcat(low, high),
                );
                let sum = self.builder.ins().iadd(total, addend);
                if is_checked(accumulator) {
                    self.stop_outside(total, accumulator);
                    self.stop_outside(sum, accumulator);
                }
                <[Value; 2]>::from(self.builder.ins().isplit(sum)).into()
            }
            Kind::Min | Kind::Max => {
                let order = if accumulator.kind == Kind::Min {
                    IntCC::SignedLessThan
                } else {
                    IntCC::SignedGreaterThan
                };
                let is_better = self.compare(order, input, Val::new(held, None));
                let replaces = self.both(Some(is_better), valid);
                vec![self.or_else(replaces, input.bits, held)]
            }
            Kind::Moments { .. } => {
                let [mean, m2] = [1, 2].map(|index| self.read_state(state, accumulator, index));
                let one = self.builder.ins().f64const(1.0);
                let n = self.builder.ins().fadd(held, one);
                let delta = self.builder.ins().fsub(input.bits, mean);
                let step = self.builder.ins().fdiv(delta, n);
                let rest = self.builder.ins().fsub(delta, step);
                let spread = self.builder.ins().fmul(delta, rest);
                let after =
                    [n, self.builder.ins().fadd(mean, step), self.builder.ins().fadd(m2, spread)];
                after
                    .into_iter()
                    .zip([held, mean, m2])
                    .map(|(after, before)| self.or_else(valid, after, before))
                    .collect()
            }
        }
    }

    /// Stops if a 128-bit total is outside its type's range. From inside it, no sum wraps back in.
    fn stop_outside(&mut self, total: Value, accumulator: &Accumulator) {
        let (min, max) = accumulator.result.integer_range().unwrap_or_default();
        let [min, span] = [min, max.wrapping_sub(min)].map(|wide| {
            let (low, high) = (self.constant(wide as i64), self.constant((wide >> 64) as i64));
            self.builder.ins().iconcat(low, high)
        });
        let offset = self.builder.ins().isub(total, min);
        let is_outside = self.builder.ins().icmp(IntCC::UnsignedGreaterThan, offset, span);
        self.stop_if(is_outside);
    }
}
