//! The description of a join, and the properties that follow from its type and build side.

use crate::decode::{Result, check_key_types, indices, predicates};
pub use crate::proto::join::Kind as JoinKind;
use crate::{DataType, Expr, malformed, proto};

/// A hash join or a nested loop join. `proto/plan.proto` documents the fields.
#[derive(Debug, Clone, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub build_left: bool,
    pub build_keys: Vec<usize>,
    pub probe_keys: Vec<usize>,
    pub condition: Option<usize>,
    pub may_reorder: bool,
}

impl Join {
    /// Whether the output has the columns of both sides.
    pub fn outputs_both_sides(&self) -> bool {
        use JoinKind::*;
        matches!(self.kind, Inner | LeftOuter | RightOuter | FullOuter)
    }

    /// Whether a probe row without a match can appear in the output.
    pub fn keeps_unmatched_probe_rows(&self) -> bool {
        self.keeps_unmatched(!self.build_left)
    }

    /// Whether the join must record which build rows matched, because it outputs build rows after
    /// the last probe row.
    pub fn tracks_build_rows(&self) -> bool {
        self.keeps_unmatched(self.build_left) || (self.build_left && !self.outputs_both_sides())
    }

    /// Whether the output for a probe row depends on whether the row has any match at all. This is
    /// true of an outer join that preserves the probe side, and of a semi, anti or existence join
    /// that probes with its left side.
    pub fn tracks_probe_matches(&self) -> bool {
        self.keeps_unmatched_probe_rows() || !(self.build_left || self.outputs_both_sides())
    }

    /// Whether a key's build rows must be tried in reverse order of insertion, as they are in
    /// Spark's `HashedRelation`.
    pub fn matches_newest_first(&self) -> bool {
        !self.may_reorder && !self.build_keys.is_empty()
    }

    /// Whether the output needs no build row until there is a probe row with a non-null key.
    pub fn can_delay_build_error(&self) -> bool {
        !self.build_keys.is_empty()
            && self.kind != JoinKind::NullAwareAnti
            && !self.keeps_unmatched(self.build_left)
    }

    /// Whether rows of the given side can appear in the output without a match.
    fn keeps_unmatched(&self, is_left_side: bool) -> bool {
        match self.kind {
            JoinKind::Inner | JoinKind::LeftSemi => false,
            JoinKind::FullOuter => true,
            JoinKind::RightOuter => !is_left_side,
            _ => is_left_side,
        }
    }

    pub(crate) fn output(&self, left: &[DataType], right: &[DataType]) -> Vec<DataType> {
        match self.kind {
            _ if self.outputs_both_sides() => [left, right].concat(),
            JoinKind::Existence => [left, &[DataType::Boolean]].concat(),
            _ => left.to_vec(),
        }
    }

    pub(crate) fn decode(
        join: proto::Join,
        left: &[DataType],
        right: &[DataType],
        exprs: &[Expr],
    ) -> Result<Self> {
        let kind = JoinKind::try_from(join.kind).map_err(|error| malformed!("{error}"))?;
        let left_keys = indices(&join.left_keys, left.len(), "column")?;
        let right_keys = indices(&join.right_keys, right.len(), "column")?;
        if !left_keys.iter().map(|&key| &left[key]).eq(right_keys.iter().map(|&key| &right[key])) {
            return Err(malformed!("the two sides' join keys differ in type"));
        }
        check_key_types(left_keys.iter().map(|&key| &left[key]), DataType::is_hashable)?;
        let condition = predicates(join.condition.as_slice(), exprs)?.pop();
        let build_left = join.build_left;
        if kind == JoinKind::NullAwareAnti
            && (build_left || left_keys.len() != 1 || condition.is_some())
        {
            return Err(malformed!("a null-aware anti join builds on one key of its right side"));
        }
        let (build_keys, probe_keys) =
            if build_left { (left_keys, right_keys) } else { (right_keys, left_keys) };
        Ok(Self {
            kind,
            build_left,
            build_keys,
            probe_keys,
            condition,
            may_reorder: join.may_reorder,
        })
    }
}
