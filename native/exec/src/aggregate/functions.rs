//! Takes aggregate functions apart into accumulators, and puts Spark's buffers together from those.

use bellows_aggregate::{Accumulator, Excess, Kind, Merge};
use bellows_expr::{Intrinsic, NodeId, Program};
use bellows_plan::{
    AggregateFunction, DataType, EvalMode, Physical, PlanError, Value, unsupported,
};

use super::totals::{Part, State, Totals};

type Result<T> = std::result::Result<T, PlanError>;

/// The digits that Spark adds to a decimal for its sum.
const SUM_DIGITS: u8 = 10;

pub struct Binder<'a> {
    /// Over the input's rows.
    input: &'a mut Program,
    totals: Totals,
    /// Where the next accumulator's state goes.
    word: usize,
    /// Whether Spark would hold the state in its hash map's rows.
    is_grouped: bool,
    function: usize,
}

impl<'a> Binder<'a> {
    /// The state starts after `key_words` words of each row.
    pub fn new(input: &'a mut Program, key_words: usize) -> Self {
        Self {
            input,
            totals: Totals::new(),
            word: key_words,
            is_grouped: key_words > 0,
            function: 0,
        }
    }

    pub fn finish(self) -> Totals {
        self.totals
    }

    /// `nodes` are those of the operator's expressions, and `index` is the function's place in the plan.
    pub fn add(
        &mut self,
        index: usize,
        function: &AggregateFunction,
        nodes: &[NodeId],
    ) -> Result<()> {
        self.function = index;
        let mut args: Vec<NodeId> = function.args.iter().map(|&arg| nodes[arg]).collect();
        let types: Vec<DataType> =
            args.iter().map(|&arg| self.input.data_type(arg).clone()).collect();
        if let Some(filter) = function.filter {
            args = args
                .iter()
                .map(|&arg| self.input.when(nodes[filter], arg))
                .collect::<Result<_>>()?;
        }
        let parameter = function.parameter.map(|parameter| nodes[parameter]);
        let is_sound = !function.merge || types == function.buffer_types;
        let buffer = if is_sound { self.buffer(function, &args, &types, parameter)? } else { None };
        let is_spark_s = |buffer: &Vec<NodeId>| {
            buffer.iter().map(|&node| self.totals.output.data_type(node)).eq(&function.buffer_types)
        };
        let buffer = buffer.filter(is_spark_s).ok_or_else(|| {
            let types: Vec<String> = types.iter().map(ToString::to_string).collect();
            unsupported!("no native aggregate for {}({})", function.name, types.join(", "))
        })?;
        self.totals.buffers.extend(buffer);
        Ok(())
    }

    fn buffer(
        &mut self,
        function: &AggregateFunction,
        args: &[NodeId],
        types: &[DataType],
        parameter: Option<NodeId>,
    ) -> Result<Option<Vec<NodeId>>> {
        use DataType::{Boolean, Double, Long};
        let (Some(&arg), Some(input), merge) = (args.first(), types.first(), function.merge) else {
            return Ok(None);
        };
        let is_exact = |total: &DataType| match (input.as_decimal(), total.as_decimal()) {
            (Some((_, scale)), Some((_, total_scale))) => scale == total_scale,
            _ => input.is_integral() && *total == Long,
        };
        Ok(Some(match (function.name.as_str(), function.buffer_types.as_slice()) {
            ("count", [Long]) if merge => vec![self.sum_of_counts(arg)],
            ("count", [Long]) => {
                let counted = self.last_unless_any_is_null(args)?;
                vec![self.count(counted)]
            }
            ("sum", [Long]) if input.is_integral() => {
                let sum = self.words(
                    Kind::SumLong { checked: function.mode == EvalMode::Ansi },
                    &[arg],
                    &Long,
                );
                vec![self.unless_empty(arg, sum[0])?]
            }
            ("sum", [Double]) if input.is_floating() => {
                let sum = self.words(Kind::SumDouble, &[arg], &Double);
                vec![self.unless_empty(arg, sum[0])?]
            }
            ("sum", [total, Boolean]) if is_exact(total) => {
                let has_rows = match merge {
                    true => self
                        .input
                        .test(Intrinsic::Not, &[args[1]])
                        .and_then(|any| self.is_ever(any))?,
                    false => self.has_rows(arg)?,
                };
                vec![
                    self.wide_sum(arg, total, function)?,
                    self.totals.output.test(Intrinsic::Not, &[has_rows])?,
                ]
            }
            ("avg", [total, Long]) if *total == Double || (is_exact(total) && *total != Long) => {
                let sum = match total {
                    Double if *input == Double => self.words(Kind::SumDouble, &[arg], &Double)[0],
                    Double => {
                        let double = self.input.call(Intrinsic::Cast, &[arg], &Double)?;
                        self.words(Kind::SumDouble, &[double], &Double)[0]
                    }
                    _ => self.wide_sum(arg, total, function)?,
                };
                vec![sum, if merge { self.sum_of_counts(args[1]) } else { self.count(arg) }]
            }
            ("max", [Boolean]) if *input == Boolean => {
                let is_ever_true = self.is_ever(arg)?;
                vec![self.unless_empty(arg, is_ever_true)?]
            }
            ("min", [Boolean]) if *input == Boolean => {
                let is_false = self.input.test(Intrinsic::Not, &[arg])?;
                let is_ever_false = self.is_ever(is_false)?;
                let is_always_true = self.totals.output.test(Intrinsic::Not, &[is_ever_false])?;
                vec![self.unless_empty(arg, is_always_true)?]
            }
            (name @ ("min" | "max"), [_])
                if !matches!(
                    input.physical(),
                    Physical::Bool | Physical::I128 | Physical::Bytes
                ) =>
            {
                let best =
                    self.words(if name == "min" { Kind::Min } else { Kind::Max }, &[arg], input);
                vec![self.unless_empty(arg, best[0])?]
            }
            ("moments", [Double, Double, Double])
                if *input == Double && (merge || args.len() == 1) =>
            {
                self.words(
                    Kind::Moments { merge: Merge::of(merge, function.skips_empty_side) },
                    args,
                    &Double,
                )
            }
            _ => {
                let parameter = parameter.and_then(|node| {
                    Some((self.input.as_literal(node)?, self.input.data_type(node)))
                });
                let Some(summaries) = super::summaries::bind(function, types, parameter) else {
                    return Ok(None);
                };
                // A summary skips the rows on which its last argument is null.
                let mut args = args.to_vec();
                match function.name.as_str() {
                    "first" | "last" if merge => args[1] = self.input.when(args[1], args[1])?,
                    "co_moments" if !merge => args[1] = self.last_unless_any_is_null(&args)?,
                    _ => {}
                }
                self.totals.add(
                    State::Outside(summaries),
                    self.function,
                    &args,
                    &function.buffer_types,
                )
            }
        }))
    }

    fn last_unless_any_is_null(&mut self, args: &[NodeId]) -> Result<NodeId> {
        args[1..].iter().try_fold(args[0], |before, &next| {
            let is_present = self.input.test(Intrinsic::IsNotNull, &[before])?;
            self.input.when(is_present, next)
        })
    }

    fn count(&mut self, arg: NodeId) -> NodeId {
        self.words(Kind::Count, &[arg], &DataType::Long)[0]
    }

    fn sum_of_counts(&mut self, arg: NodeId) -> NodeId {
        self.words(Kind::SumLong { checked: false }, &[arg], &DataType::Long)[0]
    }

    /// Whether `arg` was ever not null.
    fn has_rows(&mut self, arg: NodeId) -> Result<NodeId> {
        let (count, zero) =
            (self.count(arg), self.totals.output.literal(Value::Integer(0), &DataType::Long));
        self.totals.output.test(Intrinsic::Greater, &[count, zero])
    }

    /// Whether `test` was ever true.
    fn is_ever(&mut self, test: NodeId) -> Result<NodeId> {
        let only_true = self.input.when(test, test)?;
        self.has_rows(only_true)
    }

    fn unless_empty(&mut self, arg: NodeId, total: NodeId) -> Result<NodeId> {
        let has_rows = self.has_rows(arg)?;
        self.totals.output.when(has_rows, total)
    }

    /// A sum that starts at zero, and is null once it or a merged one has overflowed.
    fn wide_sum(
        &mut self,
        arg: NodeId,
        total: &DataType,
        function: &AggregateFunction,
    ) -> Result<NodeId> {
        let excess = match (
            function.keeps_excess && total.physical() == Physical::I128,
            function.name.as_str(),
        ) {
            _ if self.is_grouped || *total == DataType::Long => Excess::Lost,
            (true, "sum") => Excess::Saturated,
            (true, _) => Excess::Kept,
            (false, _) => Excess::Null,
        };
        let kind = match (self.input.data_type(arg).as_decimal(), total.as_decimal()) {
            (Some((digits, _)), Some((room, _))) if digits + SUM_DIGITS <= room => Kind::SumWide,
            _ => Kind::SumGuarded(excess),
        };
        let sum = self.words(kind, &[arg], total)[0];
        if !function.merge {
            return Ok(sum);
        }
        let is_lost = self.input.test(Intrinsic::IsNull, &[arg])?;
        let any_lost = self.is_ever(is_lost)?;
        let none_lost = self.totals.output.test(Intrinsic::Not, &[any_lost])?;
        self.totals.output.when(none_lost, sum)
    }

    fn words(&mut self, kind: Kind, args: &[NodeId], result: &DataType) -> Vec<NodeId> {
        let input = self.input.data_type(args[0]).physical();
        let accumulator = Accumulator { kind, input, result: result.clone(), word: self.word };
        let is_same = |part: &&Part| {
            matches!(&part.state, State::Words(own) if own.kind == kind && own.result == *result)
                && part.args == args
        };
        if let Some(part) = self.totals.parts.iter().find(is_same) {
            return part.columns.clone();
        }
        self.word += accumulator.words();
        let types = vec![result.clone(); accumulator.columns()];
        self.totals.add(State::Words(accumulator), self.function, args, &types)
    }
}
