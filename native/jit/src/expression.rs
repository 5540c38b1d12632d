//! Emits expressions, without branches except to stop. Ranges remove the checks that cannot fire.

use arrow_array::Array;
use bellows_expr::{Lookup, NodeId};
use bellows_plan::{Physical, Value as Literal};
use bellows_vector::view;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use crate::emitter::{Emitter, FLAGS, Parameter, Val, stored_type};
use crate::operation::{Operation, Ring, factor};
use crate::runner::values_address;

const WORD: (i128, i128) = (i64::MIN as i128, i64::MAX as i128);

fn within_word((low, high): (i128, i128)) -> (i128, i128) {
    (low.max(WORD.0), high.min(WORD.1))
}

impl Val {
    pub fn new(bits: Value, valid: Option<Value>) -> Self {
        Self { bits, high: None, valid, range: WORD }
    }
}

impl Emitter<'_> {
    pub fn value(&mut self, node: NodeId) -> Val {
        if let Some(&known) = self.known.get(&node) {
            return known;
        }
        let value = if let Some(input) = self.inputs.iter().position(|&input| input == node) {
            let valid = self.has_nulls.then(|| {
                let address = self.item(Parameter::InputValidity(input), self.row, 1);
                self.builder.ins().load(I8, FLAGS, address, 0)
            });
            Val { valid, ..self.load(node, Parameter::Input(input), self.row) }
        } else if let Some(literal) = self.program.as_literal(node) {
            self.literal(node, literal)
        } else {
            let operation = Operation::of(self.program, node).expect("any other node is an input");
            self.call(node, operation)
        };
        self.known.insert(node, value);
        value
    }

    /// Whether a predicate is true, and not false or null.
    pub fn holds(&mut self, predicate: NodeId) -> Value {
        let value = self.value(predicate);
        let holds = self.both(Some(value.bits), value.valid);
        self.or_true(holds)
    }

    /// Notes what follows from a predicate's being true.
    pub fn assume(&mut self, predicate: NodeId) {
        if let Some(Operation::IsNotNull | Operation::Compare(_)) =
            Operation::of(self.program, predicate)
        {
            for arg in self.program[predicate].expr.args() {
                self.known.entry(*arg).and_modify(|value| value.valid = None);
            }
        }
    }

    /// Like [`Self::value`], stopping at a decimal that does not fit a word.
    pub fn narrow(&mut self, node: NodeId) -> Val {
        let mut value = self.value(node);
        if let (Some(high), Physical::I128) = (value.high, self.program.data_type(node).physical())
        {
            let sign = self.builder.ins().sshr_imm_u(value.bits, 63);
            let is_wide = self.builder.ins().icmp(IntCC::NotEqual, high, sign);
            self.stop_if(is_wide);
            value = Val { high: None, range: within_word(value.range), ..value };
            self.known.insert(node, value);
        }
        value
    }

    /// A literal's range is its type's, so that the code serves for any other value.
    fn literal(&mut self, node: NodeId, literal: &Literal) -> Val {
        let data_type = self.program.data_type(node);
        let words = match literal {
            Literal::Null => 0,
            Literal::Boolean(value) => (*value).into(),
            Literal::Integer(value) => *value as u128,
            Literal::Floating(value) => value.to_bits().into(),
            Literal::Bytes(bytes) => view(bytes, 0, 0, bytes.len()),
        };
        let loaded = match data_type.physical() {
            physical @ (Physical::Bool | Physical::F64) => stored_type(physical),
            _ => I64,
        };
        let is_wide = data_type.physical().width() == 16;
        Val {
            bits: self.parameter_as(Parameter::Word(words as u64), loaded),
            high: is_wide.then(|| self.parameter(Parameter::Word((words >> 64) as u64))),
            valid: literal.is_null().then(|| self.builder.ins().iconst(I8, 0)),
            range: data_type.integer_range().unwrap_or((0, 1)),
        }
    }

    fn call(&mut self, node: NodeId, operation: Operation) -> Val {
        let program = self.program;
        let (args, result) = (program[node].expr.args(), program.data_type(node));
        let bounds = result.integer_range().unwrap_or(WORD);
        match operation {
            Operation::IsNull | Operation::IsNotNull => {
                let valid = self.value(args[0]).valid;
                let valid = self.or_true(valid);
                return Val::new(
                    if matches!(operation, Operation::IsNull) { self.not(valid) } else { valid },
                    None,
                );
            }
            Operation::Divisible { dividend, divisor } => return self.divisible(dividend, divisor),
            Operation::And | Operation::Or => {
                return self.connective(args, matches!(operation, Operation::Or));
            }
            Operation::CaseWhen | Operation::Coalesce => {
                return self.choice(args, matches!(operation, Operation::CaseWhen));
            }
            Operation::Probe | Operation::Fetch => return self.lookup(node, args[0]),
            _ => {}
        }
        let operands: Vec<Val> = args.iter().map(|&arg| self.narrow(arg)).collect();
        let mut valid =
            operands.iter().fold(None, |valid, operand| self.both(valid, operand.valid));
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let value = match operation {
            Operation::Exact { ring, operands: [left, right], result } => {
                let (a, b) = (self.shift(a, left), self.shift(b, right));
                let exact = self.checked(ring, a, b);
                let shifted = self.shift(exact, result);
                self.fit(shifted, bounds)
            }
            Operation::Wrapping(ring) => {
                let mut bits = self.wrapping(ring, a.bits, b.bits);
                if let narrow @ (I8 | I16 | I32) = stored_type(result.physical()) {
                    bits = self.builder.ins().ireduce(narrow, bits);
                    bits = self.builder.ins().sextend(I64, bits);
                }
                Val { range: bounds, ..Val::new(bits, None) }
            }
            Operation::Floating(Ring::Add) => {
                Val::new(self.builder.ins().fadd(a.bits, b.bits), None)
            }
            Operation::Floating(Ring::Subtract) => {
                Val::new(self.builder.ins().fsub(a.bits, b.bits), None)
            }
            Operation::Floating(Ring::Multiply) => {
                Val::new(self.builder.ins().fmul(a.bits, b.bits), None)
            }
            Operation::FloatingDivide => {
                let zero = self.builder.ins().f64const(0.0);
                let is_zero = self.builder.ins().fcmp(FloatCC::Equal, b.bits, zero);
                if program[node].raises {
                    let fails = self.both(Some(is_zero), valid).unwrap_or(is_zero);
                    self.stop_if(fails);
                } else {
                    let is_defined = self.not(is_zero);
                    valid = self.both(valid, Some(is_defined));
                }
                Val::new(self.builder.ins().fdiv(a.bits, b.bits), None)
            }
            Operation::Rescale(digits) => {
                let shifted = self.shift(a, digits);
                self.fit(shifted, bounds)
            }
            Operation::ToDouble { scale: 0 } => {
                Val::new(self.builder.ins().fcvt_from_sint(F64, a.bits), None)
            }
            Operation::ToDouble { scale } => {
                // The quotient is correctly rounded only if the dividend is exact.
                let exact = self.fit(a, (-1 << 53, 1 << 53));
                let dividend = self.builder.ins().fcvt_from_sint(F64, exact.bits);
                let divisor = self.builder.ins().f64const(factor(scale.into()) as f64);
                Val::new(self.builder.ins().fdiv(dividend, divisor), None)
            }
            Operation::Negate | Operation::Abs => {
                let zero = self.exactly(0);
                let mut value = self.checked(Ring::Subtract, zero, a);
                if matches!(operation, Operation::Abs) {
                    let bits = self.builder.ins().smax(a.bits, value.bits);
                    value = Val { bits, range: (0, a.range.1.max(value.range.1)), ..value };
                }
                self.fit(value, bounds)
            }
            Operation::Quotient(divisor) => self.quotient(a, divisor),
            Operation::Remainder(divisor) => {
                let limit = i128::from(divisor) - 1;
                let divisor = self.constant(divisor);
                Val { bits: self.builder.ins().srem(a.bits, divisor), range: (-limit, limit), ..a }
            }
            Operation::Compare(condition) => Val::new(self.compare(condition, a, b), None),
            Operation::In => {
                let none = self.builder.ins().iconst(I8, 0);
                let any = operands[1..].iter().fold(none, |any, &item| {
                    let is_equal = self.compare(IntCC::Equal, a, item);
                    self.builder.ins().bor(any, is_equal)
                });
                Val::new(any, None)
            }
            _ => Val::new(self.not(a.bits), None),
        };
        Val { valid, ..value }
    }

    fn exactly(&mut self, value: i64) -> Val {
        Val { range: (value.into(), value.into()), ..Val::new(self.constant(value), None) }
    }

    fn wrapping(&mut self, ring: Ring, a: Value, b: Value) -> Value {
        match ring {
            Ring::Add => self.builder.ins().iadd(a, b),
            Ring::Subtract => self.builder.ins().isub(a, b),
            Ring::Multiply => self.builder.ins().imul(a, b),
        }
    }

    /// Stops if the result does not fit a word.
    pub fn checked(&mut self, ring: Ring, a: Val, b: Val) -> Val {
        let ((a0, a1), (b0, b1)) = (a.range, b.range);
        let range = match ring {
            Ring::Add => (a0 + b0, a1 + b1),
            Ring::Subtract => (a0 - b1, a1 - b0),
            Ring::Multiply => {
                let corners = [a0 * b0, a0 * b1, a1 * b0, a1 * b1];
                corners
                    .iter()
                    .fold((corners[0], corners[0]), |(low, high), &c| (low.min(c), high.max(c)))
            }
        };
        if range == within_word(range) {
            return Val { range, ..Val::new(self.wrapping(ring, a.bits, b.bits), None) };
        }
        let (bits, overflowed) = match ring {
            Ring::Add => self.builder.ins().sadd_overflow(a.bits, b.bits),
            Ring::Subtract => self.builder.ins().ssub_overflow(a.bits, b.bits),
            Ring::Multiply => self.builder.ins().smul_overflow(a.bits, b.bits),
        };
        self.stop_if(overflowed);
        Val { range: within_word(range), ..Val::new(bits, None) }
    }

    /// Stops if a value is out of bounds.
    fn fit(&mut self, value: Val, bounds: (i128, i128)) -> Val {
        let (low, high) = within_word(bounds);
        if low <= value.range.0 && value.range.1 <= high {
            return value;
        }
        let offset = self.builder.ins().iadd_imm_s(value.bits, (low as i64).wrapping_neg());
        let is_outside =
            self.builder.ins().icmp_imm_s(IntCC::UnsignedGreaterThan, offset, (high - low) as i64);
        self.stop_if(is_outside);
        Val { range: (low.max(value.range.0), high.min(value.range.1)), ..value }
    }

    /// Appends digits, or rounds them away half up.
    fn shift(&mut self, value: Val, digits: i16) -> Val {
        let factor = factor(digits);
        match digits {
            0 => value,
            1.. => {
                let factor = self.exactly(factor);
                self.checked(Ring::Multiply, value, factor)
            }
            _ => {
                let is_negative =
                    self.builder.ins().icmp_imm_s(IntCC::SignedLessThan, value.bits, 0);
                let (down, up) = (self.exactly(-factor / 2), self.exactly(factor / 2));
                let bits = self.builder.ins().select(is_negative, down.bits, up.bits);
                let away = self.checked(
                    Ring::Add,
                    value,
                    Val { bits, range: (down.range.0, up.range.1), ..up },
                );
                self.quotient(away, factor)
            }
        }
    }

    /// `divisor` is positive, so the division cannot trap. Cranelift turns it into a multiplication.
    fn quotient(&mut self, value: Val, divisor: i64) -> Val {
        let range = (value.range.0 / i128::from(divisor), value.range.1 / i128::from(divisor));
        let divisor = self.constant(divisor);
        Val { bits: self.builder.ins().sdiv(value.bits, divisor), range, ..value }
    }

    /// Multiplying by the inverse of an odd divisor, modulo two to the 64th, maps its multiples
    /// onto their quotients and so onto one small range (Hacker's Delight, section 10-17).
    fn divisible(&mut self, dividend: NodeId, divisor: i64) -> Val {
        let value = self.value(dividend);
        let twos = divisor.trailing_zeros();
        let odd = divisor >> twos;
        if odd == 1 {
            let rest = self.builder.ins().band_imm_s(value.bits, divisor - 1);
            return Val::new(self.builder.ins().icmp_imm_s(IntCC::Equal, rest, 0), value.valid);
        }
        let inverse = (0..5)
            .fold(odd, |guess, _| guess.wrapping_mul(2i64.wrapping_sub(odd.wrapping_mul(guess))));
        let bias = (i64::MAX / odd) & (-1 << twos);
        // As constants, Cranelift would build each again for every row.
        let [inverse, bias, greatest] = [inverse, bias, (2 * bias) >> twos]
            .map(|word| self.parameter(Parameter::Word(word as u64)));
        let product = self.builder.ins().imul(value.bits, inverse);
        let biased = self.builder.ins().iadd(product, bias);
        let tested = self.builder.ins().rotr_imm_u(biased, i64::from(twos));
        Val::new(
            self.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, tested, greatest),
            value.valid,
        )
    }

    /// In Spark's order, where NaN equals itself and exceeds every number.
    pub fn compare(&mut self, condition: IntCC, a: Val, b: Val) -> Value {
        if let (Some(a_high), Some(b_high)) = (a.high, b.high) {
            let low = self.builder.ins().icmp(IntCC::Equal, a.bits, b.bits);
            let high = self.builder.ins().icmp(IntCC::Equal, a_high, b_high);
            return self.builder.ins().band(low, high);
        }
        if self.type_of(a.bits) != F64 {
            return self.builder.ins().icmp(condition, a.bits, b.bits);
        }
        let (floating, first) = match condition {
            IntCC::Equal => (FloatCC::Equal, FloatCC::Unordered),
            IntCC::SignedLessThan => (FloatCC::LessThan, FloatCC::Ordered),
            IntCC::SignedGreaterThan => return self.compare(IntCC::SignedLessThan, b, a),
            _ => {
                use cranelift_codegen::ir::condcodes::CondCode;
                let opposite = self.compare(condition.complement(), a, b);
                return self.not(opposite);
            }
        };
        let of_numbers = self.builder.ins().fcmp(floating, a.bits, b.bits);
        let first = self.builder.ins().fcmp(first, a.bits, a.bits);
        let second = self.builder.ins().fcmp(FloatCC::Unordered, b.bits, b.bits);
        let of_nans = self.builder.ins().band(first, second);
        self.builder.ins().bor(of_numbers, of_nans)
    }

    fn connective(&mut self, args: &[NodeId], is_or: bool) -> Val {
        let (a, b) = (self.value(args[0]), self.value(args[1]));
        let [by_a, by_b] = [a, b].map(|side| {
            let decides = if is_or { side.bits } else { self.not(side.bits) };
            self.both(Some(decides), side.valid).unwrap_or(decides)
        });
        let is_decided = self.builder.ins().bor(by_a, by_b);
        let valid =
            self.both(a.valid, b.valid).map(|both| self.builder.ins().bor(both, is_decided));
        Val::new(if is_or { is_decided } else { self.not(is_decided) }, valid)
    }

    /// `CASE`, or else `COALESCE`, from the last branch to the first.
    fn choice(&mut self, args: &[NodeId], is_case: bool) -> Val {
        let mut rest: Option<Val> = None;
        for branch in args.chunks(1 + usize::from(is_case)).rev() {
            let value = self.narrow(branch[branch.len() - 1]);
            let (taken, valid) = match branch {
                [condition, _] => (Some(self.holds(*condition)), value.valid),
                _ if is_case => (None, value.valid),
                _ => (value.valid, None),
            };
            rest = Some(match (taken, rest) {
                (Some(taken), Some(rest)) => Val {
                    bits: self.choose(taken, value.bits, rest.bits),
                    high: None,
                    valid: valid.or(rest.valid).map(|_| {
                        let (valid, otherwise) = (self.or_true(valid), self.or_true(rest.valid));
                        self.builder.ins().select(taken, valid, otherwise)
                    }),
                    range: (value.range.0.min(rest.range.0), value.range.1.max(rest.range.1)),
                },
                _ => Val { valid: self.both(taken, valid), ..value },
            });
        }
        rest.expect("a choice is bound with arguments")
    }

    /// An index is clamped to its array, so that no row, null or not, reads outside it.
    fn lookup(&mut self, node: NodeId, arg: NodeId) -> Val {
        let arg = self.narrow(arg);
        let clamp = |this: &mut Self, index, length: usize| {
            let last = this.parameter(Parameter::Word(length as u64 - 1));
            this.builder.ins().umin(index, last)
        };
        match self.program[node].lookup.as_ref().expect("the node is a lookup") {
            Lookup::Probe(index) => {
                let (least, entries) = index.dense().expect("only dense probes compile");
                let least = self.parameter(Parameter::Word(least as u64));
                let offset = self.builder.ins().isub(arg.bits, least);
                let offset = clamp(self, offset, entries.len());
                let entry = self.load(node, Parameter::Word(entries.as_ptr() as u64), offset);
                let is_found =
                    self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, entry.bits, 0);
                Val { valid: self.both(arg.valid, Some(is_found)), ..entry }
            }
            Lookup::Fetch(column) => {
                let row = clamp(self, arg.bits, column.len());
                let physical = self.program.data_type(node).physical();
                let value = self.load(node, Parameter::Word(values_address(column, physical)), row);
                let is_present =
                    column.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| {
                        let first = self.parameter(Parameter::Word(nulls.offset() as u64));
                        let bit = self.builder.ins().iadd(first, row);
                        let index = self.builder.ins().ushr_imm_u(bit, 3);
                        let address =
                            self.item(Parameter::Word(nulls.validity().as_ptr() as u64), index, 1);
                        let byte = self.builder.ins().load(I8, FLAGS, address, 0);
                        // A shift's distance is taken modulo the type's width.
                        let shifted = self.builder.ins().ushr(byte, bit);
                        self.builder.ins().band_imm_u(shifted, 1)
                    });
                Val { valid: self.both(arg.valid, is_present), ..value }
            }
        }
    }
}
