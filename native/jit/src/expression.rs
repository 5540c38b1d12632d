//! Emits the IR of expressions. The only branches are those that stop the loop. Each integer
//! carries its range of possible values, so overflow checks that cannot fire are left out.

use arrow_array::Array;
use bellows_expr::{Lookup, NodeId};
use bellows_plan::{PhysicalType, Value as Literal};
use bellows_vector::view;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use crate::emitter::{Emitter, FLAGS, Parameter, RowValue, stored_type};
use crate::operation::{ArithmeticOp, Operation, power_of_ten};
use crate::runner::values_address;

/// The range of an `i64`.
const I64_RANGE: (i128, i128) = (i64::MIN as i128, i64::MAX as i128);

/// Intersects a range with the range of an `i64`.
fn clamp_to_i64((low, high): (i128, i128)) -> (i128, i128) {
    (low.max(I64_RANGE.0), high.min(I64_RANGE.1))
}

impl RowValue {
    pub fn new(bits: Value, valid: Option<Value>) -> Self {
        Self { bits, high: None, valid, range: I64_RANGE }
    }
}

impl Emitter<'_> {
    /// Emits the value of `node` for the current row, or reuses it if it was already emitted.
    pub fn value(&mut self, node: NodeId) -> RowValue {
        if let Some(&emitted) = self.emitted.get(&node) {
            return emitted;
        }
        let value = if let Some(input) = self.inputs.iter().position(|&input| input == node) {
            let valid = self.has_nulls.then(|| {
                let address = self.element_address(Parameter::InputValidity(input), self.row, 1);
                self.builder.ins().load(I8, FLAGS, address, 0)
            });
            RowValue { valid, ..self.load(node, Parameter::Input(input), self.row) }
        } else if let Some(literal) = self.program.as_literal(node) {
            self.literal(node, literal)
        } else {
            let operation =
                Operation::for_node(self.program, node).expect("any other node is an input");
            self.call(node, operation)
        };
        self.emitted.insert(node, value);
        value
    }

    /// Emits a condition that is true if `predicate` is true, and false if it is false or null.
    pub fn is_true(&mut self, predicate: NodeId) -> Value {
        let value = self.value(predicate);
        let is_true = self.and_conditions(Some(value.bits), value.valid);
        self.or_true(is_true)
    }

    /// Records that `predicate` is true from here on. If it is a comparison or `IS NOT NULL`, its
    /// arguments cannot be null, so later code need not check them.
    pub fn assume_true(&mut self, predicate: NodeId) {
        if let Some(Operation::IsNotNull | Operation::Compare(_)) =
            Operation::for_node(self.program, predicate)
        {
            for arg in self.program[predicate].expr.args() {
                self.emitted.entry(*arg).and_modify(|value| value.valid = None);
            }
        }
    }

    /// Like [`Self::value`], but narrows a 128-bit decimal to 64 bits, and stops the loop if it
    /// does not fit.
    pub fn narrow_value(&mut self, node: NodeId) -> RowValue {
        let mut value = self.value(node);
        if let (Some(high), PhysicalType::I128) =
            (value.high, self.program.data_type(node).physical())
        {
            let sign = self.builder.ins().sshr_imm_u(value.bits, 63);
            let is_wide = self.builder.ins().icmp(IntCC::NotEqual, high, sign);
            self.stop_if(is_wide);
            value = RowValue { high: None, range: clamp_to_i64(value.range), ..value };
            self.emitted.insert(node, value);
        }
        value
    }

    /// Loads a literal from the parameters. It gets the full range of its type, so that the same
    /// code works for any other value of the literal.
    fn literal(&mut self, node: NodeId, literal: &Literal) -> RowValue {
        let data_type = self.program.data_type(node);
        let words = match literal {
            Literal::Null => 0,
            Literal::Boolean(value) => (*value).into(),
            Literal::Integer(value) => *value as u128,
            Literal::Floating(value) => value.to_bits().into(),
            Literal::Bytes(bytes) => view(bytes, 0, 0, bytes.len()),
        };
        let load_type = match data_type.physical() {
            physical @ (PhysicalType::Bool | PhysicalType::F64) => stored_type(physical),
            _ => I64,
        };
        let is_wide = data_type.physical().width() == 16;
        RowValue {
            bits: self.parameter_as(Parameter::Word(words as u64), load_type),
            high: is_wide.then(|| self.parameter(Parameter::Word((words >> 64) as u64))),
            valid: literal.is_null().then(|| self.builder.ins().iconst(I8, 0)),
            range: data_type.integer_range().unwrap_or((0, 1)),
        }
    }

    fn call(&mut self, node: NodeId, operation: Operation) -> RowValue {
        let program = self.program;
        let (args, result) = (program[node].expr.args(), program.data_type(node));
        let bounds = result.integer_range().unwrap_or(I64_RANGE);
        // These operations evaluate their arguments and handle nulls in their own way.
        match operation {
            Operation::IsNull | Operation::IsNotNull => {
                let valid = self.value(args[0]).valid;
                let valid = self.or_true(valid);
                return RowValue::new(
                    if matches!(operation, Operation::IsNull) { self.not(valid) } else { valid },
                    None,
                );
            }
            Operation::Divisible { dividend, divisor } => return self.divisible(dividend, divisor),
            Operation::And | Operation::Or => {
                return self.and_or(args, matches!(operation, Operation::Or));
            }
            Operation::CaseWhen | Operation::Coalesce => {
                return self.case_or_coalesce(args, matches!(operation, Operation::CaseWhen));
            }
            Operation::Probe | Operation::Fetch => return self.lookup(node, args[0]),
            _ => {}
        }
        // Every other operation is null if any of its operands is null.
        let operands: Vec<RowValue> = args.iter().map(|&arg| self.narrow_value(arg)).collect();
        let mut valid =
            operands.iter().fold(None, |valid, operand| self.and_conditions(valid, operand.valid));
        // For a unary operation, `b` is the same as `a`.
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let value = match operation {
            Operation::Exact { op, operand_shifts: [left, right], result_shift } => {
                let (a, b) = (self.rescale(a, left), self.rescale(b, right));
                let exact = self.checked(op, a, b);
                let shifted = self.rescale(exact, result_shift);
                self.check_bounds(shifted, bounds)
            }
            Operation::Wrapping(op) => {
                let mut bits = self.wrapping(op, a.bits, b.bits);
                if let narrow_type @ (I8 | I16 | I32) = stored_type(result.physical()) {
                    bits = self.builder.ins().ireduce(narrow_type, bits);
                    bits = self.builder.ins().sextend(I64, bits);
                }
                RowValue { range: bounds, ..RowValue::new(bits, None) }
            }
            Operation::Floating(ArithmeticOp::Add) => {
                RowValue::new(self.builder.ins().fadd(a.bits, b.bits), None)
            }
            Operation::Floating(ArithmeticOp::Subtract) => {
                RowValue::new(self.builder.ins().fsub(a.bits, b.bits), None)
            }
            Operation::Floating(ArithmeticOp::Multiply) => {
                RowValue::new(self.builder.ins().fmul(a.bits, b.bits), None)
            }
            Operation::FloatingDivide => {
                let zero = self.builder.ins().f64const(0.0);
                let is_zero = self.builder.ins().fcmp(FloatCC::Equal, b.bits, zero);
                if program[node].throws {
                    let fails = self.and_conditions(Some(is_zero), valid).unwrap_or(is_zero);
                    self.stop_if(fails);
                } else {
                    let is_defined = self.not(is_zero);
                    valid = self.and_conditions(valid, Some(is_defined));
                }
                RowValue::new(self.builder.ins().fdiv(a.bits, b.bits), None)
            }
            Operation::Rescale(digits) => {
                let shifted = self.rescale(a, digits);
                self.check_bounds(shifted, bounds)
            }
            Operation::ToDouble { scale: 0 } => {
                RowValue::new(self.builder.ins().fcvt_from_sint(F64, a.bits), None)
            }
            Operation::ToDouble { scale } => {
                // The quotient is only rounded correctly if the dividend converts to a double
                // exactly.
                let exact = self.check_bounds(a, (-1 << 53, 1 << 53));
                let dividend = self.builder.ins().fcvt_from_sint(F64, exact.bits);
                let divisor = self.builder.ins().f64const(power_of_ten(scale.into()) as f64);
                RowValue::new(self.builder.ins().fdiv(dividend, divisor), None)
            }
            Operation::Negate | Operation::Abs => {
                let zero = self.constant_value(0);
                let mut value = self.checked(ArithmeticOp::Subtract, zero, a);
                if matches!(operation, Operation::Abs) {
                    let bits = self.builder.ins().smax(a.bits, value.bits);
                    value = RowValue { bits, range: (0, a.range.1.max(value.range.1)), ..value };
                }
                self.check_bounds(value, bounds)
            }
            Operation::Quotient(divisor) => self.quotient(a, divisor),
            Operation::Remainder(divisor) => {
                let limit = i128::from(divisor) - 1;
                let divisor = self.constant(divisor);
                RowValue {
                    bits: self.builder.ins().srem(a.bits, divisor),
                    range: (-limit, limit),
                    ..a
                }
            }
            Operation::Compare(condition) => RowValue::new(self.compare(condition, a, b), None),
            Operation::In => {
                let none = self.builder.ins().iconst(I8, 0);
                let any = operands[1..].iter().fold(none, |any, &item| {
                    let is_equal = self.compare(IntCC::Equal, a, item);
                    self.builder.ins().bor(any, is_equal)
                });
                RowValue::new(any, None)
            }
            // Only `Operation::Not` is left.
            _ => RowValue::new(self.not(a.bits), None),
        };
        RowValue { valid, ..value }
    }

    /// Emits an integer constant, whose range is that one value.
    fn constant_value(&mut self, value: i64) -> RowValue {
        RowValue {
            range: (value.into(), value.into()),
            ..RowValue::new(self.constant(value), None)
        }
    }

    fn wrapping(&mut self, op: ArithmeticOp, a: Value, b: Value) -> Value {
        match op {
            ArithmeticOp::Add => self.builder.ins().iadd(a, b),
            ArithmeticOp::Subtract => self.builder.ins().isub(a, b),
            ArithmeticOp::Multiply => self.builder.ins().imul(a, b),
        }
    }

    /// Emits arithmetic that stops the loop if the result overflows 64 bits.
    pub fn checked(&mut self, op: ArithmeticOp, a: RowValue, b: RowValue) -> RowValue {
        let ((a0, a1), (b0, b1)) = (a.range, b.range);
        let range = match op {
            ArithmeticOp::Add => (a0 + b0, a1 + b1),
            ArithmeticOp::Subtract => (a0 - b1, a1 - b0),
            ArithmeticOp::Multiply => {
                let corners = [a0 * b0, a0 * b1, a1 * b0, a1 * b1];
                corners
                    .iter()
                    .fold((corners[0], corners[0]), |(low, high), &c| (low.min(c), high.max(c)))
            }
        };
        if range == clamp_to_i64(range) {
            return RowValue { range, ..RowValue::new(self.wrapping(op, a.bits, b.bits), None) };
        }
        let (bits, overflowed) = match op {
            ArithmeticOp::Add => self.builder.ins().sadd_overflow(a.bits, b.bits),
            ArithmeticOp::Subtract => self.builder.ins().ssub_overflow(a.bits, b.bits),
            ArithmeticOp::Multiply => self.builder.ins().smul_overflow(a.bits, b.bits),
        };
        self.stop_if(overflowed);
        RowValue { range: clamp_to_i64(range), ..RowValue::new(bits, None) }
    }

    /// Stops the loop if `value` is outside the inclusive range `bounds`.
    fn check_bounds(&mut self, value: RowValue, bounds: (i128, i128)) -> RowValue {
        let (low, high) = clamp_to_i64(bounds);
        if low <= value.range.0 && value.range.1 <= high {
            return value;
        }
        // One unsigned comparison tests both ends: below `low`, the offset wraps to a huge number.
        let offset = self.builder.ins().iadd_imm_s(value.bits, (low as i64).wrapping_neg());
        let is_outside =
            self.builder.ins().icmp_imm_s(IntCC::UnsignedGreaterThan, offset, (high - low) as i64);
        self.stop_if(is_outside);
        RowValue { range: (low.max(value.range.0), high.min(value.range.1)), ..value }
    }

    /// Multiplies `value` by ten to the power of `digits`. If `digits` is negative, the result is
    /// rounded half away from zero (`HALF_UP`).
    fn rescale(&mut self, value: RowValue, digits: i16) -> RowValue {
        let factor = power_of_ten(digits);
        match digits {
            0 => value,
            1.. => {
                let factor = self.constant_value(factor);
                self.checked(ArithmeticOp::Multiply, value, factor)
            }
            _ => {
                let is_negative =
                    self.builder.ins().icmp_imm_s(IntCC::SignedLessThan, value.bits, 0);
                let (down, up) =
                    (self.constant_value(-factor / 2), self.constant_value(factor / 2));
                let bits = self.builder.ins().select(is_negative, down.bits, up.bits);
                let away = self.checked(
                    ArithmeticOp::Add,
                    value,
                    RowValue { bits, range: (down.range.0, up.range.1), ..up },
                );
                self.quotient(away, factor)
            }
        }
    }

    /// Divides by a positive constant, so the division cannot trap. Cranelift turns it into a
    /// multiplication.
    fn quotient(&mut self, value: RowValue, divisor: i64) -> RowValue {
        let range = (value.range.0 / i128::from(divisor), value.range.1 / i128::from(divisor));
        let divisor = self.constant(divisor);
        RowValue { bits: self.builder.ins().sdiv(value.bits, divisor), range, ..value }
    }

    /// Emits `dividend % divisor = 0` without a division.
    ///
    /// Multiplying by the inverse of an odd divisor, modulo 2^64, maps the divisor's multiples to
    /// their quotients, which form one small range (Hacker's Delight, section 10-17). A rotation
    /// handles the divisor's factors of two.
    fn divisible(&mut self, dividend: NodeId, divisor: i64) -> RowValue {
        let value = self.value(dividend);
        let trailing_zeros = divisor.trailing_zeros();
        let odd = divisor >> trailing_zeros;
        if odd == 1 {
            let remainder = self.builder.ins().band_imm_s(value.bits, divisor - 1);
            return RowValue::new(
                self.builder.ins().icmp_imm_s(IntCC::Equal, remainder, 0),
                value.valid,
            );
        }
        // Newton's method. Each step doubles the number of correct bits.
        let inverse = (0..5)
            .fold(odd, |guess, _| guess.wrapping_mul(2i64.wrapping_sub(odd.wrapping_mul(guess))));
        // The quotients lie in `-bias..=bias`, so adding `bias` allows one unsigned comparison.
        let bias = (i64::MAX / odd) & (-1 << trailing_zeros);
        // These are parameters because Cranelift would rebuild constants on every row.
        let [inverse, bias, greatest] = [inverse, bias, (2 * bias) >> trailing_zeros]
            .map(|word| self.parameter(Parameter::Word(word as u64)));
        let product = self.builder.ins().imul(value.bits, inverse);
        let biased = self.builder.ins().iadd(product, bias);
        let tested = self.builder.ins().rotr_imm_u(biased, i64::from(trailing_zeros));
        RowValue::new(
            self.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, tested, greatest),
            value.valid,
        )
    }

    /// Emits a comparison in Spark's order, where NaN equals itself and is greater than every other
    /// number. Two-word values, which are string views, are only compared for equality.
    pub fn compare(&mut self, condition: IntCC, a: RowValue, b: RowValue) -> Value {
        if let (Some(a_high), Some(b_high)) = (a.high, b.high) {
            let low = self.builder.ins().icmp(IntCC::Equal, a.bits, b.bits);
            let high = self.builder.ins().icmp(IntCC::Equal, a_high, b_high);
            return self.builder.ins().band(low, high);
        }
        if self.type_of(a.bits) != F64 {
            return self.builder.ins().icmp(condition, a.bits, b.bits);
        }
        let (float_condition, nan_test_of_a) = match condition {
            IntCC::Equal => (FloatCC::Equal, FloatCC::Unordered),
            IntCC::SignedLessThan => (FloatCC::LessThan, FloatCC::Ordered),
            IntCC::SignedGreaterThan => return self.compare(IntCC::SignedLessThan, b, a),
            _ => {
                use cranelift_codegen::ir::condcodes::CondCode;
                let opposite = self.compare(condition.complement(), a, b);
                return self.not(opposite);
            }
        };
        // Spark's result differs from IEEE 754 only if `b` is NaN. Then `a = b` is true if `a` is
        // NaN too, and `a < b` is true if it is not.
        let ieee_result = self.builder.ins().fcmp(float_condition, a.bits, b.bits);
        let a_qualifies = self.builder.ins().fcmp(nan_test_of_a, a.bits, a.bits);
        let b_is_nan = self.builder.ins().fcmp(FloatCC::Unordered, b.bits, b.bits);
        let nan_result = self.builder.ins().band(a_qualifies, b_is_nan);
        self.builder.ins().bor(ieee_result, nan_result)
    }

    /// Emits `OR` or `AND` with three-valued logic. One side alone decides the result if it is true
    /// for `OR`, or false for `AND`, even if the other side is null.
    fn and_or(&mut self, args: &[NodeId], is_or: bool) -> RowValue {
        let (a, b) = (self.value(args[0]), self.value(args[1]));
        let [a_decides, b_decides] = [a, b].map(|side| {
            let decides = if is_or { side.bits } else { self.not(side.bits) };
            self.and_conditions(Some(decides), side.valid).unwrap_or(decides)
        });
        let is_decided = self.builder.ins().bor(a_decides, b_decides);
        let valid = self
            .and_conditions(a.valid, b.valid)
            .map(|both_valid| self.builder.ins().bor(both_valid, is_decided));
        RowValue::new(if is_or { is_decided } else { self.not(is_decided) }, valid)
    }

    /// Emits `CASE` if `is_case`, and otherwise `COALESCE`, as a chain of selects from the last
    /// branch to the first.
    fn case_or_coalesce(&mut self, args: &[NodeId], is_case: bool) -> RowValue {
        let mut later_branches: Option<RowValue> = None;
        for branch in args.chunks(1 + usize::from(is_case)).rev() {
            let value = self.narrow_value(branch[branch.len() - 1]);
            // `None` means always. An `ELSE` is always taken. An argument of `COALESCE` is taken if
            // it is not null, so it is always valid when taken.
            let (is_taken, valid) = match branch {
                [condition, _] => (Some(self.is_true(*condition)), value.valid),
                _ if is_case => (None, value.valid),
                _ => (value.valid, None),
            };
            later_branches = Some(match (is_taken, later_branches) {
                (Some(is_taken), Some(later_branches)) => RowValue {
                    bits: self.select_branchless(is_taken, value.bits, later_branches.bits),
                    high: None,
                    valid: valid.or(later_branches.valid).map(|_| {
                        let (valid, otherwise) =
                            (self.or_true(valid), self.or_true(later_branches.valid));
                        self.builder.ins().select(is_taken, valid, otherwise)
                    }),
                    range: (
                        value.range.0.min(later_branches.range.0),
                        value.range.1.max(later_branches.range.1),
                    ),
                },
                _ => RowValue { valid: self.and_conditions(is_taken, valid), ..value },
            });
        }
        later_branches.expect("`CASE` and `COALESCE` have at least one argument")
    }

    /// Emits a join probe, or a fetch from the build side. The index is clamped to the array, so
    /// that no row reads out of bounds, even a null row with an arbitrary value.
    fn lookup(&mut self, node: NodeId, arg: NodeId) -> RowValue {
        let arg = self.narrow_value(arg);
        let clamp = |this: &mut Self, index, length: usize| {
            let last = this.parameter(Parameter::Word(length as u64 - 1));
            this.builder.ins().umin(index, last)
        };
        match self.program[node].lookup.as_ref().expect("the node is a lookup") {
            Lookup::Probe(index) => {
                let (min_key, entries) = index.dense().expect("only dense probes compile");
                let min_key = self.parameter(Parameter::Word(min_key as u64));
                let offset = self.builder.ins().isub(arg.bits, min_key);
                // A key outside the index's range is clamped to the last entry, which is always
                // negative.
                let offset = clamp(self, offset, entries.len());
                let entry = self.load(node, Parameter::Word(entries.as_ptr() as u64), offset);
                let is_found =
                    self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, entry.bits, 0);
                RowValue { valid: self.and_conditions(arg.valid, Some(is_found)), ..entry }
            }
            Lookup::Fetch(column) => {
                let row = clamp(self, arg.bits, column.len());
                let physical = self.program.data_type(node).physical();
                let value = self.load(node, Parameter::Word(values_address(column, physical)), row);
                let is_present =
                    column.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| {
                        let first_bit = self.parameter(Parameter::Word(nulls.offset() as u64));
                        let bit = self.builder.ins().iadd(first_bit, row);
                        let index = self.builder.ins().ushr_imm_u(bit, 3);
                        let address = self.element_address(
                            Parameter::Word(nulls.validity().as_ptr() as u64),
                            index,
                            1,
                        );
                        let byte = self.builder.ins().load(I8, FLAGS, address, 0);
                        // Cranelift takes a shift amount modulo the type's width, which is 8 here.
                        let shifted = self.builder.ins().ushr(byte, bit);
                        self.builder.ins().band_imm_u(shifted, 1)
                    });
                RowValue { valid: self.and_conditions(arg.valid, is_present), ..value }
            }
        }
    }
}
