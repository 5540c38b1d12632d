//! Emits what becomes of a row that passed the filters: its outputs, or its group's update.

use bellows_aggregate::{Accumulator, Kind};
use bellows_expr::NodeId;
use bellows_hash::{HASH_FACTOR, KeyLayout};
use bellows_plan::Physical;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};
use cranelift_frontend::Variable;

use crate::emitter::{Emitter, FLAGS, Parameter, Val};
use crate::operation::Ring;
use crate::{Grouping, Sink};

/// Those of x86-64, less the loop's own and a few for a row's values.
const FREE_REGISTERS: usize = 7;

/// Where a group's state is: some words in registers, and the rest in its table row.
#[derive(Default)]
pub struct State {
    pub registers: Vec<(usize, Variable)>,
    row: Option<Value>,
}

impl State {
    fn register(&self, word: usize) -> Option<Variable> {
        self.registers.iter().find(|(own, _)| *own == word).map(|&(_, variable)| variable)
    }

    fn row(&self) -> Value {
        self.row.expect("a word without a register is in the row")
    }
}

fn word_type(accumulator: &Accumulator) -> Type {
    if accumulator.result.is_floating() { F64 } else { I64 }
}

/// Whether an update can stop the loop.
fn is_checked(accumulator: &Accumulator) -> bool {
    matches!(accumulator.kind, Kind::SumLong { checked: true } | Kind::SumGuarded(_))
}

impl Emitter<'_> {
    /// Loads a single group's state. Integers that would be spilled are better added to in place.
    pub fn open_sink(&mut self, sink: &Sink, counters: usize) -> State {
        let Sink::Update { grouping: Grouping::Single, updates, .. } = sink else {
            return State::default();
        };
        let words = updates.iter().flat_map(|(each, _)| {
            (each.word..each.word + each.words()).map(|word| (word, word_type(each)))
        });
        let integers = words.clone().filter(|&(_, data_type)| data_type == I64).count();
        let spare = FREE_REGISTERS.checked_sub(integers + counters);
        let row = self.parameter(Parameter::GroupRows);
        let kept = words.filter(|&(_, data_type)| data_type == F64 || spare.is_some());
        let registers = kept.map(|(word, data_type)| {
            let variable = self.builder.declare_var(data_type);
            let value = self.builder.ins().load(data_type, FLAGS, row, 8 * word as i32);
            self.builder.def_var(variable, value);
            (word, variable)
        });
        let state = State { registers: registers.collect(), row: Some(row) };
        self.spare = spare.unwrap_or(0);
        state
    }

    /// `position` is the row's place among those that passed, if there are filters.
    pub fn consume(&mut self, sink: &Sink, single: &State, position: Option<Value>) {
        let (grouping, updates, stride) = match sink {
            Sink::Rows(outputs) => return self.write_outputs(outputs, position),
            Sink::Update { grouping, updates, stride } => (grouping, updates, *stride),
        };
        let row = match grouping {
            Grouping::Single => return self.update_single(single, updates),
            Grouping::Keys(keys, layout) => self.find_group(keys, layout, stride),
            Grouping::Given => {
                let address = self.item(Parameter::GroupIds, self.row, 4);
                let id = self.builder.ins().uload32(FLAGS, address, 0);
                self.item(Parameter::GroupRows, id, 8 * stride)
            }
        };
        self.update_group(&State { registers: Vec::new(), row: Some(row) }, updates);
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
                Physical::F64 => self.reinterpret(value.bits, I64),
                physical if physical.width() < 8 => {
                    self.builder.ins().band_imm_u(value.bits, (1i64 << (8 * physical.width())) - 1)
                }
                _ => value.bits,
            }];
            if field.physical.width() == 16 {
                parts.push(self.high_word(value));
            }
            parts.iter_mut().for_each(|part| *part = self.or_zero(value.valid, *part));
            if field.physical == Physical::Bytes {
                // The table knows a longer string by a view of its own.
                let length = self.builder.ins().ireduce(I32, parts[0]);
                let most = bellows_vector::MAX_INLINE as i64;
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

    /// A stop undoes the whole batch, so no input need wait in a register for the others.
    fn update_single(&mut self, state: &State, updates: &[(Accumulator, NodeId)]) {
        for (accumulator, node) in updates {
            let input = self.value(*node);
            let words = self.updated(state, accumulator, input);
            self.write_state(state, accumulator, &words);
        }
    }

    /// Whatever can stop the loop comes before the first write, so that a row is added whole or not at all.
    fn update_group(&mut self, state: &State, updates: &[(Accumulator, NodeId)]) {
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

    fn read_state(&mut self, state: &State, accumulator: &Accumulator, index: usize) -> Value {
        let (word, data_type) = (accumulator.word + index, word_type(accumulator));
        match state.register(word) {
            Some(variable) => self.builder.use_var(variable),
            None => self.builder.ins().load(data_type, FLAGS, state.row(), 8 * word as i32),
        }
    }

    fn write_state(&mut self, state: &State, accumulator: &Accumulator, words: &[Value]) {
        for (word, &value) in (accumulator.word..).zip(words) {
            match state.register(word) {
                Some(variable) => self.builder.def_var(variable, value),
                None => _ = self.builder.ins().store(FLAGS, value, state.row(), 8 * word as i32),
            }
        }
    }

    /// The first words of an accumulator's state once it has taken `input`.
    fn updated(&mut self, state: &State, accumulator: &Accumulator, input: Val) -> Vec<Value> {
        let (held, valid) = (self.read_state(state, accumulator, 0), input.valid);
        match accumulator.kind {
            Kind::Count => {
                let counts = self.or_true(valid);
                let one = self.builder.ins().uextend(I64, counts);
                vec![self.builder.ins().iadd(held, one)]
            }
            Kind::SumLong { checked } => {
                let addend = Val { bits: self.or_zero(valid, input.bits), ..input };
                vec![match checked {
                    true => self.checked(Ring::Add, Val::new(held, None), addend).bits,
                    false => self.builder.ins().iadd(held, addend.bits),
                }]
            }
            // A sum that starts at zero is never negative zero, so adding zero leaves it as it is.
            Kind::SumDouble => {
                let addend = self.or_zero(valid, input.bits);
                vec![self.builder.ins().fadd(held, addend)]
            }
            Kind::SumWide | Kind::SumGuarded(_) => {
                let low = self.or_zero(valid, input.bits);
                let high = input.high.map(|high| self.or_zero(valid, high));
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
