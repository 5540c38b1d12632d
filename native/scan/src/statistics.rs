//! Tests filters against the statistics of a row group or a page, so that the scan can skip data
//! without reading it.

use std::cmp::Ordering;
use std::sync::Arc;

use bellows_expr::Intrinsic;
use bellows_plan::{Expr, ExprKind, Value};

use crate::RuntimeFilter;

/// The part of a filter that minimums, maximums and null counts can decide.
pub enum StatisticsFilter {
    And(Vec<StatisticsFilter>),
    Or(Vec<StatisticsFilter>),
    /// A condition on the scan's column with this index.
    Column(usize, ColumnCondition),
}

/// A condition that a column's value must meet for its row to pass.
pub enum ColumnCondition {
    Null,
    NotNull,
    /// The result of comparing the column with the value must be in this range. For example,
    /// `column <= value` has the range `Less..=Equal`.
    Comparison(Value, std::ops::RangeInclusive<Ordering>),
    /// The column must be one of a runtime filter's keys.
    InRuntimeFilter(Arc<RuntimeFilter>),
}

/// The statistics of one column in a row group or a page. The default means that nothing is known.
#[derive(Default)]
pub struct ColumnStatistics {
    /// The minimum and maximum, if they are known.
    pub bounds: Option<(Value, Value)>,
    pub has_no_nulls: bool,
    pub has_only_nulls: bool,
}

impl StatisticsFilter {
    /// The filter that rules nothing out. It stands in for any expression that statistics cannot
    /// decide.
    const ALWAYS_TRUE: Self = Self::And(Vec::new());
    /// Expressions that are nested under this many `AND`s and `OR`s are treated as always true.
    const MAX_DEPTH: usize = 16;

    pub fn new(exprs: &[Expr], root: usize) -> Self {
        Self::from_expr(exprs, root, Self::MAX_DEPTH)
    }

    pub(crate) fn from_runtime_filter(column: usize, filter: Arc<RuntimeFilter>) -> Self {
        Self::Column(column, ColumnCondition::InRuntimeFilter(filter))
    }

    fn from_expr(exprs: &[Expr], root: usize, depth_left: usize) -> Self {
        use Ordering::*;
        let (ExprKind::Call(call), 1..) = (&exprs[root].kind, depth_left) else {
            return Self::ALWAYS_TRUE;
        };
        let children =
            || call.args.iter().map(|&arg| Self::from_expr(exprs, arg, depth_left - 1)).collect();
        let comparison = |column: usize, value: usize, accepted| {
            let kinds = (&exprs[column].kind, &exprs[value].kind);
            match kinds {
                (ExprKind::Column(index), ExprKind::Literal(value))
                    if exprs[column].data_type.is_flat() =>
                {
                    Self::Column(*index, ColumnCondition::Comparison(value.clone(), accepted))
                }
                _ => Self::ALWAYS_TRUE,
            }
        };
        let (low, high) = match (
            Intrinsic::called_by(&exprs[root]),
            call.args.first().map(|&arg| &exprs[arg].kind),
        ) {
            (Some(Intrinsic::And), _) => return Self::And(children()),
            (Some(Intrinsic::Or), _) => return Self::Or(children()),
            (Some(Intrinsic::IsNull), Some(ExprKind::Column(column))) => {
                return Self::Column(*column, ColumnCondition::Null);
            }
            (Some(Intrinsic::IsNotNull), Some(ExprKind::Column(column))) => {
                return Self::Column(*column, ColumnCondition::NotNull);
            }
            (Some(Intrinsic::In), Some(_)) => {
                // The first argument is the tested value, and the rest are the list's items.
                let items = call.args[1..].iter();
                return Self::Or(
                    items.map(|&item| comparison(call.args[0], item, Equal..=Equal)).collect(),
                );
            }
            (Some(Intrinsic::Equal), _) => (Equal, Equal),
            (Some(Intrinsic::Less), _) => (Less, Less),
            (Some(Intrinsic::LessOrEqual), _) => (Less, Equal),
            (Some(Intrinsic::Greater), _) => (Greater, Greater),
            (Some(Intrinsic::GreaterOrEqual), _) => (Equal, Greater),
            _ => return Self::ALWAYS_TRUE,
        };
        let &[left, right] = call.args.as_slice() else { return Self::ALWAYS_TRUE };
        // The column can be on either side, so try both. The order that does not match gives
        // `ALWAYS_TRUE`, which the `And` ignores.
        Self::And(vec![
            comparison(left, right, low..=high),
            comparison(right, left, high.reverse()..=low.reverse()),
        ])
    }

    /// Returns false only if no row can pass. `statistics` returns the statistics of a column,
    /// given its index.
    pub fn may_match(&self, statistics: &impl Fn(usize) -> ColumnStatistics) -> bool {
        match self {
            Self::And(children) => children.iter().all(|child| child.may_match(statistics)),
            Self::Or(children) => children.iter().any(|child| child.may_match(statistics)),
            Self::Column(column, condition) => condition.may_match(&statistics(*column)),
        }
    }

    /// Adds to `columns` each column whose values the filter tests. A test for null does not count.
    pub fn compared_columns(&self, columns: &mut Vec<usize>) {
        match self {
            Self::And(children) | Self::Or(children) => {
                children.iter().for_each(|child| child.compared_columns(columns))
            }
            Self::Column(
                column,
                ColumnCondition::Comparison(..) | ColumnCondition::InRuntimeFilter(_),
            ) if !columns.contains(column) => {
                columns.push(*column);
            }
            Self::Column(..) => {}
        }
    }
}

impl ColumnCondition {
    fn may_match(&self, statistics: &ColumnStatistics) -> bool {
        let compare = |a: &Value, b: &Value| match (a, b) {
            (Value::Integer(a), Value::Integer(b)) => Some(a.cmp(b)),
            (Value::Bytes(a), Value::Bytes(b)) => Some(a.cmp(b)),
            _ => None,
        };
        match (self, &statistics.bounds) {
            (Self::Null, _) => !statistics.has_no_nulls,
            _ if statistics.has_only_nulls => false,
            (Self::Comparison(value, accepted), Some((min, max))) => {
                compare(min, value).is_none_or(|ordering| ordering <= *accepted.end())
                    && compare(max, value).is_none_or(|ordering| ordering >= *accepted.start())
            }
            (Self::InRuntimeFilter(keys), Some((Value::Integer(min), Value::Integer(max)))) => {
                keys.overlaps(*min, *max)
            }
            _ => true,
        }
    }
}
