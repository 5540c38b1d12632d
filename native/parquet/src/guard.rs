//! Skips at least the rows that Spark's reader would, where reading them could throw.
//!
//! In `int(s) > 0 AND d > 9` Spark may rule out a row group or a page by `d`, through statistics, a
//! dictionary or a Bloom filter, and so never cast the strings in it. All of those rule out only pages
//! in which no row passes. So a guard tests the values themselves, up to each page's first match.

use std::ops::Range;

use bellows_batch::BATCH_ROWS;
use bellows_expr::Predicate;
use bellows_plan::{Expr, ExprKind, PlanError};

use crate::Result;
use crate::footer::Origin;
use crate::group::{RowGroup, prepare};
use crate::page::Rows;
use crate::pruning::page_starts;

pub struct Guard {
    predicate: Predicate,
    /// Whether it is `IS NOT NULL` of a column, which Spark infers for every key and filter.
    is_not_null: bool,
}

impl Guard {
    pub fn new(exprs: &[Expr], root: usize) -> std::result::Result<Self, PlanError> {
        let is_not_null =
            matches!(&exprs[root].kind, ExprKind::Call(call) if call.name == "is_not_null");
        Ok(Self { predicate: Predicate::new(exprs, root)?, is_not_null })
    }

    /// A scan cannot call back, so only Spark's reader can skip by such a filter.
    pub fn needs_host(&self) -> bool {
        self.predicate.needs_callback()
    }

    /// The stretches in which no row passes, between the page boundaries of the columns that it reads.
    pub fn excluded(&self, group: &RowGroup) -> Result<Vec<Range<usize>>> {
        let (columns, rows) = (self.predicate.columns(), group.rows());
        let mut bounds = vec![0, rows];
        for leaf in columns.iter().flat_map(|&column| group.origins[column].leaves()) {
            let chunk = group.metadata().column(leaf);
            bounds.extend(page_starts(group.file, chunk, rows).unwrap_or_default());
        }
        bounds.sort_unstable();
        bounds.dedup();
        let stretches = bounds.windows(2).map(|ends| ends[0]..ends[1]);

        let readers = columns.iter().map(|&column| group.reader(column));
        let mut readers = readers.collect::<Result<Vec<_>>>()?;
        let (mut excluded, most_failing) = (Vec::new(), self.most_failing_rows(group));
        'stretches: for stretch in stretches.filter(|stretch| stretch.len() <= most_failing) {
            let mut start = stretch.start;
            while start < stretch.end {
                let span =
                    start..prepare(readers.iter_mut(), start..stretch.end.min(start + BATCH_ROWS))?;
                start = span.end;
                let arrays = readers.iter_mut().map(|reader| reader.read(Rows::Span(span.clone())));
                let arrays = arrays.collect::<Result<Vec<_>>>()?;
                if self.predicate.evaluate(&arrays, span.len()).count_set_bits() > 0 {
                    continue 'stretches;
                }
            }
            excluded.push(stretch);
        }
        Ok(excluded)
    }

    /// A longer stretch has a row that passes, and need not be read.
    fn most_failing_rows(&self, group: &RowGroup) -> usize {
        let nulls = match *self.predicate.columns() {
            [column]
                if self.is_not_null
                    && let Origin::Leaf(leaf, _) = group.origins[column] =>
            {
                group.metadata().column(leaf).statistics().and_then(|own| own.null_count_opt())
            }
            _ => None,
        };
        nulls.map_or(usize::MAX, |nulls| nulls as usize)
    }
}
