//! Tests filters against the statistics of a row group or a page, so that it can be skipped unread.

use std::cmp::Ordering;
use std::sync::Arc;

use bellows_expr::Intrinsic;
use bellows_plan::{Expr, ExprKind, Value};

use crate::RuntimeFilter;

/// The part of a filter that minimums, maximums and null counts can decide.
pub enum StatisticsFilter {
    All(Vec<StatisticsFilter>),
    Any(Vec<StatisticsFilter>),
    Column(usize, Requirement),
}

pub enum Requirement {
    Null,
    NotNull,
    /// That comparing the column with the value gives an order in this range.
    Compares(Value, std::ops::RangeInclusive<Ordering>),
    Keys(Arc<RuntimeFilter>),
}

/// What is known of some rows of a column.
#[derive(Default)]
pub struct ColumnSummary {
    /// The minimum and maximum.
    pub bounds: Option<(Value, Value)>,
    pub has_no_nulls: bool,
    pub has_only_nulls: bool,
}

impl StatisticsFilter {
    const ALWAYS: Self = Self::All(Vec::new());
    /// Deeper connectives are not looked into.
    const MAX_DEPTH: usize = 16;

    pub fn new(exprs: &[Expr], root: usize) -> Self {
        Self::of(exprs, root, Self::MAX_DEPTH)
    }

    pub(crate) fn of_runtime_filter(column: usize, filter: Arc<RuntimeFilter>) -> Self {
        Self::Column(column, Requirement::Keys(filter))
    }

    fn of(exprs: &[Expr], root: usize, depth: usize) -> Self {
        use Ordering::*;
        let (ExprKind::Call(call), 1..) = (&exprs[root].kind, depth) else { return Self::ALWAYS };
        let each = || call.args.iter().map(|&arg| Self::of(exprs, arg, depth - 1)).collect();
        let compares =
            |column: usize, value: usize, orders| match (&exprs[column].kind, &exprs[value].kind) {
                (ExprKind::Column(index), ExprKind::Literal(value))
                    if exprs[column].data_type.is_flat() =>
                {
                    Self::Column(*index, Requirement::Compares(value.clone(), orders))
                }
                _ => Self::ALWAYS,
            };
        let (low, high) = match (
            Intrinsic::called_by(&exprs[root]),
            call.args.first().map(|&arg| &exprs[arg].kind),
        ) {
            (Some(Intrinsic::And), _) => return Self::All(each()),
            (Some(Intrinsic::Or), _) => return Self::Any(each()),
            (Some(Intrinsic::IsNull), Some(ExprKind::Column(column))) => {
                return Self::Column(*column, Requirement::Null);
            }
            (Some(Intrinsic::IsNotNull), Some(ExprKind::Column(column))) => {
                return Self::Column(*column, Requirement::NotNull);
            }
            (Some(Intrinsic::In), Some(_)) => {
                let items = call.args[1..].iter();
                return Self::Any(
                    items.map(|&item| compares(call.args[0], item, Equal..=Equal)).collect(),
                );
            }
            (Some(Intrinsic::Equal), _) => (Equal, Equal),
            (Some(Intrinsic::Less), _) => (Less, Less),
            (Some(Intrinsic::LessOrEqual), _) => (Less, Equal),
            (Some(Intrinsic::Greater), _) => (Greater, Greater),
            (Some(Intrinsic::GreaterOrEqual), _) => (Equal, Greater),
            _ => return Self::ALWAYS,
        };
        let &[left, right] = call.args.as_slice() else { return Self::ALWAYS };
        Self::All(vec![
            compares(left, right, low..=high),
            compares(right, left, high.reverse()..=low.reverse()),
        ])
    }

    /// False only if no row of the summarised columns can pass.
    pub fn may_hold(&self, summary: &impl Fn(usize) -> ColumnSummary) -> bool {
        match self {
            Self::All(all) => all.iter().all(|each| each.may_hold(summary)),
            Self::Any(any) => any.iter().any(|each| each.may_hold(summary)),
            Self::Column(column, requirement) => requirement.may_hold(&summary(*column)),
        }
    }

    /// Adds the columns whose values, and not just nulls, the filter tests.
    pub fn compared_columns(&self, columns: &mut Vec<usize>) {
        match self {
            Self::All(each) | Self::Any(each) => {
                each.iter().for_each(|each| each.compared_columns(columns))
            }
            Self::Column(column, Requirement::Compares(..) | Requirement::Keys(_))
                if !columns.contains(column) =>
            {
                columns.push(*column);
            }
            Self::Column(..) => {}
        }
    }
}

impl Requirement {
    fn may_hold(&self, summary: &ColumnSummary) -> bool {
        let order = |a: &Value, b: &Value| match (a, b) {
            (Value::Integer(a), Value::Integer(b)) => Some(a.cmp(b)),
            (Value::Bytes(a), Value::Bytes(b)) => Some(a.cmp(b)),
            _ => None,
        };
        match (self, &summary.bounds) {
            (Self::Null, _) => !summary.has_no_nulls,
            _ if summary.has_only_nulls => false,
            (Self::Compares(value, orders), Some((min, max))) => {
                order(min, value).is_none_or(|least| least <= *orders.end())
                    && order(max, value).is_none_or(|greatest| greatest >= *orders.start())
            }
            (Self::Keys(keys), Some((Value::Integer(min), Value::Integer(max)))) => {
                keys.overlaps(*min, *max)
            }
            _ => true,
        }
    }
}
