//! Emits the code for a row that passed the filters, which either writes the row's outputs or
//! updates its group's aggregate state.

use bellows_aggregate::{Accumulator, Kind};
use bellows_expr::NodeId;
use bellows_hash::{HASH_FACTOR, KeyLayout};
use bellows_plan::PhysicalType;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};
use cranelift_frontend::Variable;

use crate::emitter::{Emitter, FLAGS, Parameter, RowValue};
use crate::operation::ArithmeticOp;
use crate::{Grouping, Sink};

/// The integer registers that are free for counters, aggregate state and parameters: those of
/// x86-64, minus the ones that the loop itself needs and a few for the current row's values.
const FREE_REGISTERS: usize = 7;

/// The location of a group's aggregate state. Some words may be in registers, and the rest are in
/// the group's hash table row.
#[derive(Default)]
pub struct GroupState {
    /// The words that are in registers: each word's offset in the row, and its variable.
    pub registers: Vec<(usize, Variable)>,
    /// The address of the hash table row.
    row: Option<Value>,
}

impl GroupState {
    fn register(&self, word: usize) -> Option<Variable> {
        self.registers.iter().find(|(offset, _)| *offset == word).map(|&(_, variable)| variable)
    }

    fn row(&self) -> Value {
        self.row.expect("a word without a register is in the row")
    }
}

fn word_type(accumulator: &Accumulator) -> Type {
    if accumulator.result.is_floating() { F64 } else { I64 }
}

/// Whether updating this accumulator has an overflow check, which can stop the loop.
fn is_checked(accumulator: &Accumulator) -> bool {
    matches!(accumulator.kind, Kind::SumLong { checked: true } | Kind::SumGuarded(_))
}

impl Emitter<'_> {
    /// For an ungrouped aggregate, loads the state into registers before the loop starts.
    /// `counters` is the number of registers that the filter counts need.
    ///
    /// Doubles always get registers. Integers get them only if they all fit, because updating the
    /// table row in place is better than spilling registers to the stack.
    pub fn load_single_group(&mut self, sink: &Sink, counters: usize) -> GroupState {
        let Sink::Update { grouping: Grouping::Single, updates, .. } = sink else {
            return GroupState::default();
        };
        let words = updates.iter().flat_map(|(accumulator, _)| {
            (accumulator.word..accumulator.word + accumulator.words())
                .map(|word| (word, word_type(accumulator)))
        });
        let integers = words.clone().filter(|&(_, data_type)| data_type == I64).count();
        let spare = FREE_REGISTERS.checked_sub(integers + counters);
        let row = self.parameter(Parameter::GroupRows);
        let register_words = words.filter(|&(_, data_type)| data_type == F64 || spare.is_some());
        let registers = register_words.map(|(word, data_type)| {
            let variable = self.builder.declare_var(data_type);
            let value = self.builder.ins().load(data_type, FLAGS, row, 8 * word as i32);
            self.builder.def_var(variable, value);
            (word, variable)
        });
        let state = GroupState { registers: registers.collect(), row: Some(row) };
        self.spare_registers = spare.unwrap_or(0);
        state
    }

    /// Emits the sink for the current row. If the loop has filters, `position` is the row's index
    /// among the rows that passed.
    pub fn consume(&mut self, sink: &Sink, single_group: &GroupState, position: Option<Value>) {
        let (grouping, updates, stride) = match sink {
            Sink::Rows(outputs) => return self.write_outputs(outputs, position),
            Sink::Update { grouping, updates, stride } => (grouping, updates, *stride),
        };
        let row = match grouping {
            Grouping::Single => return self.update_single(single_group, updates),
            Grouping::Keys(keys, layout) => self.find_group(keys, layout, stride),
            Grouping::GroupIds => {
                let address = self.element_address(Parameter::GroupIds, self.row, 4);
                let id = self.builder.ins().uload32(FLAGS, address, 0);
                self.element_address(Parameter::GroupRows, id, 8 * stride)
            }
        };
        self.update_group(&GroupState { registers: Vec::new(), row: Some(row) }, updates);
    }

    fn write_outputs(&mut self, outputs: &[NodeId], position: Option<Value>) {
        if let Some(position) = position {
            self.store(
                RowValue::new(self.row, None),
                PhysicalType::I32,
                Parameter::Selection,
                position,
            );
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
                    RowValue::new(valid, None),
                    PhysicalType::Bool,
                    Parameter::OutputValidity(index),
                    position,
                );
            }
        }
    }

    /// Packs the current row's key into the same words that `KeyLayout::pack` produces.
    fn pack(&mut self, keys: &[NodeId], layout: &KeyLayout) -> Vec<Value> {
        let zero = self.constant(0);
        let mut words = vec![zero; layout.words];
        for (&key, field) in keys.iter().zip(&layout.fields) {
            let value = self.value(key);
            // The key's bits, in one or two words. A narrow integer is masked, so that its sign
            // extension does not overwrite the next field.
            let mut parts = vec![match field.physical {
                PhysicalType::Bool => self.builder.ins().uextend(I64, value.bits),
                PhysicalType::F64 => self.reinterpret(value.bits, I64),
                physical if physical.width() < 8 => {
                    self.builder.ins().band_imm_u(value.bits, (1i64 << (8 * physical.width())) - 1)
                }
                _ => value.bits,
            }];
            if field.physical.width() == 16 {
                parts.push(self.high_word(value));
            }
            parts.iter_mut().for_each(|part| *part = self.or_zero(value.valid, *part));
            if field.physical == PhysicalType::Bytes {
                // The table stores a long string as an interned view, which differs from the
                // input's view, so only inline strings can be looked up here.
                let length = self.builder.ins().ireduce(I32, parts[0]);
                let max_inline = bellows_vector::MAX_INLINE as i64;
                let is_long =
                    self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, length, max_inline);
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

    /// Looks up the current row's key with the same hash and probing as `KeyTable`, and returns the
    /// address of its table row. Stops the loop if the key is not in the table.
    fn find_group(&mut self, keys: &[NodeId], layout: &KeyLayout, stride: usize) -> Value {
        let words = self.pack(keys, layout);
        let (zero, factor) = (self.constant(0), self.constant(HASH_FACTOR as i64));
        let hash = words.iter().fold(zero, |hash, &word| {
            let mixed = self.builder.ins().bxor(hash, word);
            let (low, high) =
                (self.builder.ins().imul(mixed, factor), self.builder.ins().umulhi(mixed, factor));
            self.builder.ins().bxor(low, high)
        });
        // The tag is the hash's upper half. Linear probing starts at the tag modulo the slot count.
        let tag = self.builder.ins().ushr_imm_u(hash, 32);
        let [search, collided, found] = [(); 3].map(|()| self.builder.create_block());
        let unmasked = self.builder.append_block_param(search, I64);
        self.builder.ins().jump(search, &[tag.into()]);

        self.builder.switch_to_block(search);
        let mask = self.parameter(Parameter::SlotMask);
        let position = self.builder.ins().band(unmasked, mask);
        let slot = self.element_address(Parameter::Slots, position, 8);
        // A slot's lower 32 bits hold its group's id plus one, or zero if the slot is empty.
        let id_plus_one = self.builder.ins().uload32(FLAGS, slot, 0);
        let is_empty = self.builder.ins().icmp_imm_s(IntCC::Equal, id_plus_one, 0);
        self.stop_if(is_empty);
        let id = self.builder.ins().iadd_imm_s(id_plus_one, -1);
        let row = self.element_address(Parameter::GroupRows, id, 8 * stride);
        let difference = words.iter().zip(0..).fold(zero, |difference, (&word, index)| {
            let stored_word = self.builder.ins().load(I64, FLAGS, row, 8 * index);
            let differing = self.builder.ins().bxor(stored_word, word);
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

    /// Updates the state of an ungrouped aggregate. If the loop stops, the runner restores the
    /// state that it saved before the batch, so a half-updated row does no harm. Each accumulator
    /// is therefore written as soon as its input is computed, which saves registers.
    fn update_single(&mut self, state: &GroupState, updates: &[(Accumulator, NodeId)]) {
        for (accumulator, node) in updates {
            let input = self.value(*node);
            let words = self.updated_state(state, accumulator, input);
            self.write_state(state, accumulator, &words);
        }
    }

    /// Updates the state of one group. Everything that can stop the loop comes before the first
    /// write, so that a row updates either all accumulators or none.
    fn update_group(&mut self, state: &GroupState, updates: &[(Accumulator, NodeId)]) {
        let inputs: Vec<RowValue> = updates.iter().map(|(_, node)| self.value(*node)).collect();
        let all = || updates.iter().map(|(accumulator, _)| accumulator).zip(&inputs);
        let checked = all().filter(|(accumulator, _)| is_checked(accumulator));
        let checked: Vec<_> = checked
            .map(|(accumulator, &input)| {
                (accumulator, self.updated_state(state, accumulator, input))
            })
            .collect();
        for (accumulator, words) in checked {
            self.write_state(state, accumulator, &words);
        }
        for (accumulator, &input) in all().filter(|(accumulator, _)| !is_checked(accumulator)) {
            let words = self.updated_state(state, accumulator, input);
            self.write_state(state, accumulator, &words);
        }
    }

    fn read_state(&mut self, state: &GroupState, accumulator: &Accumulator, index: usize) -> Value {
        let (word, data_type) = (accumulator.word + index, word_type(accumulator));
        match state.register(word) {
            Some(variable) => self.builder.use_var(variable),
            None => self.builder.ins().load(data_type, FLAGS, state.row(), 8 * word as i32),
        }
    }

    fn write_state(&mut self, state: &GroupState, accumulator: &Accumulator, words: &[Value]) {
        for (word, &value) in (accumulator.word..).zip(words) {
            match state.register(word) {
                Some(variable) => self.builder.def_var(variable, value),
                None => _ = self.builder.ins().store(FLAGS, value, state.row(), 8 * word as i32),
            }
        }
    }

    /// Returns the new state of an accumulator after adding `input`. Trailing words that do not
    /// change are left out.
    fn updated_state(
        &mut self,
        state: &GroupState,
        accumulator: &Accumulator,
        input: RowValue,
    ) -> Vec<Value> {
        let (current, valid) = (self.read_state(state, accumulator, 0), input.valid);
        match accumulator.kind {
            Kind::Count => {
                let is_counted = self.or_true(valid);
                let one = self.builder.ins().uextend(I64, is_counted);
                vec![self.builder.ins().iadd(current, one)]
            }
            Kind::SumLong { checked } => {
                let addend = RowValue { bits: self.or_zero(valid, input.bits), ..input };
                vec![match checked {
                    true => {
                        self.checked(ArithmeticOp::Add, RowValue::new(current, None), addend).bits
                    }
                    false => self.builder.ins().iadd(current, addend.bits),
                }]
            }
            // A null adds zero. That leaves the sum unchanged, because a sum that starts at `0.0`
            // is never `-0.0`.
            Kind::SumDouble => {
                let addend = self.or_zero(valid, input.bits);
                vec![self.builder.ins().fadd(current, addend)]
            }
            Kind::SumWide | Kind::SumGuarded(_) => {
                let low = self.or_zero(valid, input.bits);
                let high = input.high.map(|high| self.or_zero(valid, high));
                let high = self.high_word(RowValue { bits: low, high, ..input });
                let current_high = self.read_state(state, accumulator, 1);
                let (total, addend) = (
                    self.builder.ins().iconcat(current, current_high),
                    self.builder.ins().iconcat(low, high),
                );
                let sum = self.builder.ins().iadd(total, addend);
                if is_checked(accumulator) {
                    self.stop_if_out_of_range(total, accumulator);
                    self.stop_if_out_of_range(sum, accumulator);
                }
                <[Value; 2]>::from(self.builder.ins().isplit(sum)).into()
            }
            Kind::Min | Kind::Max => {
                let order = if accumulator.kind == Kind::Min {
                    IntCC::SignedLessThan
                } else {
                    IntCC::SignedGreaterThan
                };
                let is_better = self.compare(order, input, RowValue::new(current, None));
                let replaces = self.and_conditions(Some(is_better), valid);
                vec![self.or_else(replaces, input.bits, current)]
            }
            Kind::Moments { .. } => {
                // Welford's update, as in Spark's `CentralMomentAgg`. The state is the count
                // (`current`), the mean, and the sum of squared differences from the mean (`m2`).
                let [mean, m2] = [1, 2].map(|index| self.read_state(state, accumulator, index));
                let one = self.builder.ins().f64const(1.0);
                let n = self.builder.ins().fadd(current, one);
                let delta = self.builder.ins().fsub(input.bits, mean);
                let step = self.builder.ins().fdiv(delta, n);
                let rest = self.builder.ins().fsub(delta, step);
                let m2_increment = self.builder.ins().fmul(delta, rest);
                let after = [
                    n,
                    self.builder.ins().fadd(mean, step),
                    self.builder.ins().fadd(m2, m2_increment),
                ];
                after
                    .into_iter()
                    .zip([current, mean, m2])
                    .map(|(after, before)| self.or_else(valid, after, before))
                    .collect()
            }
        }
    }

    /// Stops the loop if a 128-bit total is outside the range of its result type. Checking before
    /// and after an addition also catches wrapping: from a total inside the range, a sum that wraps
    /// cannot land inside the range again.
    fn stop_if_out_of_range(&mut self, total: Value, accumulator: &Accumulator) {
        let (min, max) = accumulator.result.integer_range().unwrap_or_default();
        let [min, span] = [min, max.wrapping_sub(min)].map(|wide| {
            let (low, high) = (self.constant(wide as i64), self.constant((wide >> 64) as i64));
            self.builder.ins().iconcat(low, high)
        });
        // One unsigned comparison tests both ends, as a total below `min` wraps to a large offset.
        let offset = self.builder.ins().isub(total, min);
        let is_outside = self.builder.ins().icmp(IntCC::UnsignedGreaterThan, offset, span);
        self.stop_if(is_outside);
    }
}
