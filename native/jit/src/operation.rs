//! Which calls compile, and as what.

use std::collections::{BTreeSet, HashMap};

use bellows_aggregate::{Accumulator, Kind};
use bellows_expr::{Intrinsic, Lookup, NodeId, Program, pow10};
use bellows_plan::{DataType, EvalMode, Physical, Value};
use cranelift_codegen::ir::condcodes::IntCC;

/// A larger expression is the evaluator's, which skips the branches that no row takes.
const MAX_CALLS: usize = 64;
/// The longest string that its view holds, and so can be compared as two words.
const MAX_INLINE: usize = bellows_vector::MAX_INLINE;
const MAX_IN_ITEMS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ring {
    Add,
    Subtract,
    Multiply,
}

#[derive(Clone, Copy)]
pub enum Operation {
    /// On integers and decimals. The operands, and then the result, are shifted by so many digits.
    Exact {
        ring: Ring,
        operands: [i16; 2],
        result: i16,
    },
    Wrapping(Ring),
    Floating(Ring),
    FloatingDivide,
    /// A shift by so many digits into the result's type.
    Rescale(i16),
    ToDouble {
        scale: u8,
    },
    Negate,
    Abs,
    Quotient(i64),
    Remainder(i64),
    /// `dividend % divisor = 0`.
    Divisible {
        dividend: NodeId,
        divisor: i64,
    },
    Compare(IntCC),
    In,
    And,
    Or,
    Not,
    IsNull,
    IsNotNull,
    CaseWhen,
    Coalesce,
    Probe,
    Fetch,
}

fn is_exact(data_type: &DataType) -> bool {
    data_type.integer_range().is_some()
}

fn scale(data_type: &DataType) -> i16 {
    data_type.as_decimal().map_or(0, |(_, scale)| scale.into())
}

/// A constant on which a division can neither fail nor trap.
fn divisor(program: &Program, node: NodeId) -> Option<i64> {
    match program.as_literal(node)? {
        Value::Integer(divisor @ 1..) if program.data_type(node).is_integral() => {
            Some(*divisor as i64)
        }
        _ => None,
    }
}

impl Operation {
    pub fn of(program: &Program, node: NodeId) -> Option<Self> {
        let (call, result) = (program.as_call(node)?, program.data_type(node));
        let args = call.args.as_slice();
        let first = program.data_type(*args.first()?);
        let is_flat = args.iter().all(|&arg| program.data_type(arg).is_flat());
        (is_flat && program[node].callback_reason.is_none()).then_some(())?;
        if let Some(lookup) = &program[node].lookup {
            return Self::of_lookup(lookup, result);
        }
        let is_short = |&arg: &NodeId| match program.as_literal(arg) {
            Some(Value::Bytes(bytes)) => bytes.len() <= MAX_INLINE,
            _ => false,
        };
        let is_scalar =
            |data_type: &DataType| !matches!(data_type.physical(), Physical::F32 | Physical::Bytes);
        let shift =
            |digits: i16| (digits.abs() <= DataType::MAX_LONG_DIGITS.into()).then_some(digits);
        let ring = |ring| match result {
            DataType::Double => Some(Self::Floating(ring)),
            DataType::Float => None,
            _ if result.is_integral() && call.mode == EvalMode::Legacy => {
                Some(Self::Wrapping(ring))
            }
            _ => {
                let (left, right) = (scale(first), scale(program.data_type(args[1])));
                let (operands, exact) = match (ring, left.max(right)) {
                    (Ring::Multiply, _) => ([0, 0], left + right),
                    (_, common) => ([shift(common - left)?, shift(common - right)?], common),
                };
                Some(Self::Exact { ring, operands, result: shift(scale(result) - exact)? })
            }
        };
        let compare = |condition| is_scalar(first).then_some(Self::Compare(condition));
        match program[node].intrinsic? {
            Intrinsic::Add => ring(Ring::Add),
            Intrinsic::Subtract => ring(Ring::Subtract),
            Intrinsic::Multiply => ring(Ring::Multiply),
            Intrinsic::Divide if *result == DataType::Double => Some(Self::FloatingDivide),
            Intrinsic::Negate if is_exact(result) => Some(Self::Negate),
            Intrinsic::Abs if is_exact(result) => Some(Self::Abs),
            Intrinsic::IntegralDivide => divisor(program, args[1]).map(Self::Quotient),
            Intrinsic::Remainder => divisor(program, args[1]).map(Self::Remainder),
            Intrinsic::UnscaledValue | Intrinsic::MakeDecimal => Some(Self::Rescale(0)),
            Intrinsic::Cast if first.is_integral() || first.as_decimal().is_some() => {
                match result {
                    DataType::Decimal { .. } => {
                        shift(scale(result) - scale(first)).map(Self::Rescale)
                    }
                    _ if result.is_integral() && first.is_integral() => Some(Self::Rescale(0)),
                    DataType::Double => {
                        shift(scale(first)).map(|scale| Self::ToDouble { scale: scale as u8 })
                    }
                    _ => None,
                }
            }
            Intrinsic::Equal if args.iter().any(is_short) => Some(Self::Compare(IntCC::Equal)),
            Intrinsic::Equal => Self::divisible(program, args).or(compare(IntCC::Equal)),
            Intrinsic::Less => compare(IntCC::SignedLessThan),
            Intrinsic::LessOrEqual => compare(IntCC::SignedLessThanOrEqual),
            Intrinsic::Greater => compare(IntCC::SignedGreaterThan),
            Intrinsic::GreaterOrEqual => compare(IntCC::SignedGreaterThanOrEqual),
            Intrinsic::In if args.len() <= 1 + MAX_IN_ITEMS => {
                let is_item = |arg| {
                    is_short(arg) || matches!(program.as_literal(*arg), Some(Value::Integer(_)))
                };
                args[1..].iter().all(is_item).then_some(Self::In)
            }
            Intrinsic::And => Some(Self::And),
            Intrinsic::Or => Some(Self::Or),
            Intrinsic::Not => Some(Self::Not),
            Intrinsic::IsNull => Some(Self::IsNull),
            Intrinsic::IsNotNull => Some(Self::IsNotNull),
            Intrinsic::CaseWhen if is_scalar(result) => Some(Self::CaseWhen),
            Intrinsic::Coalesce if is_scalar(result) => Some(Self::Coalesce),
            _ => None,
        }
    }

    fn of_lookup(lookup: &Lookup, result: &DataType) -> Option<Self> {
        match lookup {
            Lookup::Probe(index) => index.dense().map(|_| Self::Probe),
            Lookup::Fetch(column) => {
                let has_loads = !matches!(result.physical(), Physical::Bool | Physical::F32);
                (has_loads && !column.is_empty()).then_some(Self::Fetch)
            }
        }
    }

    fn divisible(program: &Program, args: &[NodeId]) -> Option<Self> {
        let call = program
            .as_call(args[0])
            .filter(|_| program[args[0]].intrinsic == Some(Intrinsic::Remainder))?;
        (*program.as_literal(args[1])? == Value::Integer(0)).then_some(())?;
        Some(Self::Divisible { dividend: call.args[0], divisor: divisor(program, call.args[1])? })
    }
}

/// Ten to the power of a shift's size.
pub fn factor(digits: i16) -> i64 {
    pow10(digits.unsigned_abs() as u8) as i64
}

/// Whether a loop can update this accumulator.
pub fn can_update(accumulator: &Accumulator) -> bool {
    match accumulator.kind {
        Kind::Count => true,
        Kind::Moments { merge } => merge.is_none(),
        _ => accumulator.input != Physical::F32,
    }
}

/// Whether a loop can pack this into a key.
pub fn can_pack(physical: Physical) -> bool {
    physical != Physical::F32
}

/// Which nodes of a program a loop computes. The others are its inputs, from the evaluator.
#[derive(Default)]
pub struct Coverage(HashMap<NodeId, bool>);

impl Coverage {
    /// An input is evaluated on all rows, whatever guards it, so a call over one that can fail or
    /// that calls back is an input as a whole.
    pub fn compiles(&mut self, program: &Program, node: NodeId) -> bool {
        if let Some(&known) = self.0.get(&node) {
            return known;
        }
        let compiles = program[node].calls <= MAX_CALLS
            && Operation::of(program, node).is_some()
            && program[node].expr.args().iter().all(|&arg| {
                !(program[arg].can_fail || program[arg].calls_back) || self.compiles(program, arg)
            });
        self.0.insert(node, compiles);
        compiles
    }

    /// The columns and calls that a loop over `roots` is given.
    pub fn inputs(&mut self, program: &Program, roots: &[NodeId]) -> Vec<NodeId> {
        let (mut inputs, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), roots.to_vec());
        // Left to right, which is the order in which Spark would meet their errors.
        pending.reverse();
        while let Some(node) = pending.pop() {
            if !seen.insert(node) || is_parameter(program, node) {
                continue;
            }
            match self.compiles(program, node) {
                true => pending.extend(program[node].expr.args().iter().rev()),
                false => inputs.push(node),
            }
        }
        inputs
    }
}

/// Whether a node is a literal that fits the words of a loop's parameters.
pub fn is_parameter(program: &Program, node: NodeId) -> bool {
    match program.as_literal(node) {
        Some(Value::Bytes(bytes)) => bytes.len() <= MAX_INLINE,
        Some(_) => true,
        None => false,
    }
}
