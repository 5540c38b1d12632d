//! Decides which calls a loop can compute, and which operation implements each of them.

use std::collections::{BTreeSet, HashMap};

use bellows_aggregate::{Accumulator, Kind};
use bellows_expr::{Intrinsic, Lookup, NodeId, Program, pow10};
use bellows_plan::{DataType, EvalMode, PhysicalType, Value};
use cranelift_codegen::ir::condcodes::IntCC;

/// An expression with more calls than this runs on the evaluator, which can skip the branches that
/// no row takes.
const MAX_CALLS: usize = 64;
/// A string of up to this length is stored inside its view, and so can be compared as two words.
const MAX_INLINE: usize = bellows_vector::MAX_INLINE;
/// The longest `IN` list that is compiled. Each item costs one comparison per row.
const MAX_IN_ITEMS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ArithmeticOp {
    Add,
    Subtract,
    Multiply,
}

/// How a loop computes a call.
#[derive(Clone, Copy)]
pub enum Operation {
    /// Overflow-checked arithmetic on integers or decimals. `operand_shifts` are the powers of ten
    /// by which the two operands are scaled first, and `result_shift` the power by which the result
    /// is scaled afterwards.
    Exact {
        op: ArithmeticOp,
        operand_shifts: [i16; 2],
        result_shift: i16,
    },
    /// Integer arithmetic that wraps on overflow, as Spark's does in legacy mode.
    Wrapping(ArithmeticOp),
    /// Arithmetic on doubles.
    Floating(ArithmeticOp),
    FloatingDivide,
    /// Scales by this power of ten, and checks that the value fits the result type.
    Rescale(i16),
    /// Casts an integer, or a decimal with this scale, to a double.
    ToDouble {
        scale: u8,
    },
    Negate,
    Abs,
    /// Integer division by a positive constant.
    Quotient(i64),
    /// The remainder of a division by a positive constant.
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
    /// Looks up a key in the dense (array) index of a join.
    Probe,
    /// Reads a column of a join's build side at a given row.
    Fetch,
}

/// Whether the type is stored as an integer, which includes decimals.
fn is_stored_as_integer(data_type: &DataType) -> bool {
    data_type.integer_range().is_some()
}

fn scale(data_type: &DataType) -> i16 {
    data_type.as_decimal().map_or(0, |(_, scale)| scale.into())
}

/// Returns the value of `node` if it is a positive integer literal. A division by such a constant
/// can neither fail nor trap.
fn constant_divisor(program: &Program, node: NodeId) -> Option<i64> {
    match program.as_literal(node)? {
        Value::Integer(divisor @ 1..) if program.data_type(node).is_integral() => {
            Some(*divisor as i64)
        }
        _ => None,
    }
}

impl Operation {
    /// Returns the operation for `node`, or `None` if a loop cannot compute it. Whether the
    /// arguments compile is for [`Coverage`] to check.
    pub fn for_node(program: &Program, node: NodeId) -> Option<Self> {
        let (call, result) = (program.as_call(node)?, program.data_type(node));
        let args = call.args.as_slice();
        let first = program.data_type(*args.first()?);
        let has_flat_args = args.iter().all(|&arg| program.data_type(arg).is_flat());
        (has_flat_args && program[node].callback_reason.is_none()).then_some(())?;
        if let Some(lookup) = &program[node].lookup {
            return Self::for_lookup(lookup, result);
        }
        let is_inline_literal = |&arg: &NodeId| match program.as_literal(arg) {
            Some(Value::Bytes(bytes)) => bytes.len() <= MAX_INLINE,
            _ => false,
        };
        let is_supported_scalar = |data_type: &DataType| {
            !matches!(data_type.physical(), PhysicalType::F32 | PhysicalType::Bytes)
        };
        // The power of ten for a shift must fit in 64 bits.
        let checked_shift =
            |digits: i16| (digits.abs() <= DataType::MAX_LONG_DIGITS.into()).then_some(digits);
        let arithmetic = |op| match result {
            DataType::Double => Some(Self::Floating(op)),
            DataType::Float => None,
            _ if result.is_integral() && call.mode == EvalMode::Legacy => Some(Self::Wrapping(op)),
            _ => {
                let (left, right) = (scale(first), scale(program.data_type(args[1])));
                let (operand_shifts, exact_scale) = match (op, left.max(right)) {
                    (ArithmeticOp::Multiply, _) => ([0, 0], left + right),
                    (_, common_scale) => (
                        [checked_shift(common_scale - left)?, checked_shift(common_scale - right)?],
                        common_scale,
                    ),
                };
                Some(Self::Exact {
                    op,
                    operand_shifts,
                    result_shift: checked_shift(scale(result) - exact_scale)?,
                })
            }
        };
        let compare = |condition| is_supported_scalar(first).then_some(Self::Compare(condition));
        match program[node].intrinsic? {
            Intrinsic::Add => arithmetic(ArithmeticOp::Add),
            Intrinsic::Subtract => arithmetic(ArithmeticOp::Subtract),
            Intrinsic::Multiply => arithmetic(ArithmeticOp::Multiply),
            Intrinsic::Divide if *result == DataType::Double => Some(Self::FloatingDivide),
            Intrinsic::Negate if is_stored_as_integer(result) => Some(Self::Negate),
            Intrinsic::Abs if is_stored_as_integer(result) => Some(Self::Abs),
            Intrinsic::IntegralDivide => constant_divisor(program, args[1]).map(Self::Quotient),
            Intrinsic::Remainder => constant_divisor(program, args[1]).map(Self::Remainder),
            Intrinsic::UnscaledValue | Intrinsic::MakeDecimal => Some(Self::Rescale(0)),
            Intrinsic::Cast if first.is_integral() || first.as_decimal().is_some() => {
                match result {
                    DataType::Decimal { .. } => {
                        checked_shift(scale(result) - scale(first)).map(Self::Rescale)
                    }
                    _ if result.is_integral() && first.is_integral() => Some(Self::Rescale(0)),
                    DataType::Double => checked_shift(scale(first))
                        .map(|scale| Self::ToDouble { scale: scale as u8 }),
                    _ => None,
                }
            }
            // A short string literal lies wholly inside its view, so comparing the views is enough.
            Intrinsic::Equal if args.iter().any(is_inline_literal) => {
                Some(Self::Compare(IntCC::Equal))
            }
            Intrinsic::Equal => Self::divisible(program, args).or(compare(IntCC::Equal)),
            Intrinsic::Less => compare(IntCC::SignedLessThan),
            Intrinsic::LessOrEqual => compare(IntCC::SignedLessThanOrEqual),
            Intrinsic::Greater => compare(IntCC::SignedGreaterThan),
            Intrinsic::GreaterOrEqual => compare(IntCC::SignedGreaterThanOrEqual),
            // The first argument is the value to look for, and the others are the list's items.
            Intrinsic::In if args.len() <= 1 + MAX_IN_ITEMS => {
                let is_item = |arg| {
                    is_inline_literal(arg)
                        || matches!(program.as_literal(*arg), Some(Value::Integer(_)))
                };
                args[1..].iter().all(is_item).then_some(Self::In)
            }
            Intrinsic::And => Some(Self::And),
            Intrinsic::Or => Some(Self::Or),
            Intrinsic::Not => Some(Self::Not),
            Intrinsic::IsNull => Some(Self::IsNull),
            Intrinsic::IsNotNull => Some(Self::IsNotNull),
            Intrinsic::CaseWhen if is_supported_scalar(result) => Some(Self::CaseWhen),
            Intrinsic::Coalesce if is_supported_scalar(result) => Some(Self::Coalesce),
            _ => None,
        }
    }

    fn for_lookup(lookup: &Lookup, result: &DataType) -> Option<Self> {
        match lookup {
            Lookup::Probe(index) => index.dense().map(|_| Self::Probe),
            Lookup::Fetch(column) => {
                let is_loadable =
                    !matches!(result.physical(), PhysicalType::Bool | PhysicalType::F32);
                (is_loadable && !column.is_empty()).then_some(Self::Fetch)
            }
        }
    }

    /// Matches `x % constant = 0`, given the arguments of the equality.
    fn divisible(program: &Program, args: &[NodeId]) -> Option<Self> {
        let call = program
            .as_call(args[0])
            .filter(|_| program[args[0]].intrinsic == Some(Intrinsic::Remainder))?;
        (*program.as_literal(args[1])? == Value::Integer(0)).then_some(())?;
        Some(Self::Divisible {
            dividend: call.args[0],
            divisor: constant_divisor(program, call.args[1])?,
        })
    }
}

/// Ten to the power of the absolute value of `digits`.
pub fn power_of_ten(digits: i16) -> i64 {
    pow10(digits.unsigned_abs() as u8) as i64
}

/// Whether a loop can update this accumulator.
pub fn can_update(accumulator: &Accumulator) -> bool {
    match accumulator.kind {
        Kind::Count => true,
        Kind::Moments { merge } => merge.is_none(),
        _ => accumulator.input != PhysicalType::F32,
    }
}

/// Whether a loop can pack a column with this layout into a grouping key.
pub fn can_pack(physical: PhysicalType) -> bool {
    physical != PhysicalType::F32
}

/// Decides, and remembers, which nodes of a program a loop computes. The evaluator computes the
/// other nodes, and the loop receives them as inputs.
#[derive(Default)]
pub struct Coverage(HashMap<NodeId, bool>);

impl Coverage {
    /// Whether a loop computes `node` itself.
    ///
    /// An input is evaluated on every row, even if a condition guards it. So if an argument does
    /// not compile, and can fail or uses a callback, the whole call goes to the evaluator.
    pub fn compiles(&mut self, program: &Program, node: NodeId) -> bool {
        if let Some(&cached) = self.0.get(&node) {
            return cached;
        }
        let compiles = program[node].calls <= MAX_CALLS
            && Operation::for_node(program, node).is_some()
            && program[node].expr.args().iter().all(|&arg| {
                !(program[arg].can_fail || program[arg].calls_back) || self.compiles(program, arg)
            });
        self.0.insert(node, compiles);
        compiles
    }

    /// Returns the inputs of a loop that computes `roots`: the columns and calls that the evaluator
    /// must supply.
    pub fn inputs(&mut self, program: &Program, roots: &[NodeId]) -> Vec<NodeId> {
        let (mut inputs, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), roots.to_vec());
        // Visit nodes from left to right, which is the order in which Spark would hit their errors.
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

/// Whether `node` is a literal that can be passed to a loop as one or two parameter words.
pub fn is_parameter(program: &Program, node: NodeId) -> bool {
    match program.as_literal(node) {
        Some(Value::Bytes(bytes)) => bytes.len() <= MAX_INLINE,
        Some(_) => true,
        None => false,
    }
}
