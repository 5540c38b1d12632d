//! Picks the summary for an aggregate function whose state lies outside the table's rows.

use std::cmp::Ordering;

use bellows_aggregate::Merge;
use bellows_aggregate::summaries::*;
use bellows_expr::BloomShape;
use bellows_plan::DataType::{self, Binary, Boolean, Double, Long};
use bellows_plan::{AggregateFunction, Physical, Value};

/// `args` are the arguments' types which, when merging, are known to be the buffer's.
pub fn bind(
    function: &AggregateFunction,
    args: &[DataType],
    parameter: Option<(&Value, &DataType)>,
) -> Option<Box<dyn Summaries>> {
    let (name, buffer, merge) =
        (function.name.as_str(), function.buffer_types.as_slice(), function.merge);
    let all = |types: &[DataType], wanted: DataType| types.iter().all(|each| *each == wanted);
    let (physical, columns) = (args.first()?.physical(), buffer.len());
    Some(match (name, args, buffer) {
        ("first" | "last", [input, _], [value, Boolean]) if input == value => {
            summaries(Edge { is_last: name == "last", physical })
        }
        ("min" | "max", [key], _) | ("min_by" | "max_by", [_, key], _)
            if args == buffer && key.is_ordered() =>
        {
            let wanted = if name.starts_with("min") { Ordering::Less } else { Ordering::Greater };
            summaries(Best { wanted, types: args.into() })
        }
        ("bit_and" | "bit_or" | "bit_xor", [input], _) if args == buffer && input.is_integral() => {
            let combine = match name {
                "bit_and" => |a, b| a & b,
                "bit_or" => |a, b| a | b,
                _ => |a, b| a ^ b,
            };
            summaries(Bits { combine, physical })
        }
        ("moments", [_, rest @ ..], [_, _, _, _] | [_, _, _, _, _])
            if all(args, Double) && all(buffer, Double) && (merge || rest.is_empty()) =>
        {
            summaries(HigherMoments { columns, merge: Merge::of(merge, function.skips_empty_side) })
        }
        ("co_moments", [_, _, rest @ ..], [_, _, _, _] | [_, _, _, _, _, _])
            if all(args, Double) && all(buffer, Double) && (merge || rest.is_empty()) =>
        {
            summaries(CoMoments { columns, merge: Merge::of(merge, function.skips_empty_side) })
        }
        ("collect_list" | "collect_set", [input, ..], [Binary]) => {
            let element = parameter
                .map(|(_, element)| element.clone())
                .filter(|element| merge || element == input)?;
            // Spark's set holds these in other forms, and has its own notion of equal numbers.
            let is_converted = element == Binary
                || element.contains(DataType::is_floating)
                || !element.is_ordered();
            match name {
                "collect_list" => summaries(CollectList { element, merge }),
                _ if is_converted
                    || (element.is_nested() && element.contains(|each| *each == Binary)) =>
                {
                    return None;
                }
                _ => summaries(CollectSet { element, merge }),
            }
        }
        ("approx_count_distinct", [input, rest @ ..], _)
            if all(buffer, Long) && (merge || (rest.is_empty() && input.is_transparent())) =>
        {
            summaries(HyperLogLog::new(columns, (!merge).then(|| input.clone()))?)
        }
        // Both phases are told the counted type, so that both decline one that is wider than a word.
        ("percentile", [input], [Binary]) => {
            let (_, counted) = parameter.filter(|(_, counted)| merge || *counted == input)?;
            (!matches!(counted.physical(), Physical::Bool | Physical::I128 | Physical::Bytes))
                .then_some(())?;
            summaries(Counts { input: (!merge).then_some(physical) })
        }
        ("percentile_approx", [input], [Binary]) if merge || *input == Double => {
            let (&Value::Floating(error), _) = parameter? else { return None };
            summaries(Quantiles { error, merge })
        }
        ("bloom_filter", [input], [Binary]) if merge || *input == Long => {
            let (Value::Bytes(header), _) = parameter? else { return None };
            summaries(Bloom { shape: BloomShape::parse(header)?, merge })
        }
        _ => return None,
    })
}
