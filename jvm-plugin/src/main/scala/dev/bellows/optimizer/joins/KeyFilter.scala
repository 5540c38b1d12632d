package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.planning.ExtractEquiJoinKeys
import org.apache.spark.sql.catalyst.plans._
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.trees.TreePattern.JOIN
import org.apache.spark.sql.execution.adaptive.LogicalQueryStage

import dev.bellows.catalyst.EqualValues

/**
 * A part of one side of a join that has all of that side's keys, and perhaps others.
 *
 * @param keys
 *   the side's join keys, in terms of `plan`
 */
private[joins] final case class KeySource(plan: LogicalPlan, keys: Seq[Expression]) {

  /** A plan that outputs only the keys. */
  def keyRows: Project = Project(keys.map(Alias(_, "key")()), plan)
}

/** Builds a broadcast semi join that drops a side's rows whose keys the other side cannot have. */
private[joins] object KeyFilter {

  /** Whether the join drops the rows of one side that have no match. */
  def dropsUnmatched(joinType: JoinType, isLeft: Boolean): Boolean = joinType match {
    case _: InnerLike | LeftSemi => true
    case RightOuter => isLeft
    case FullOuter => false
    // Left outer, anti and existence joins drop unmatched rows only from their right side.
    case _ => !isLeft
  }

  /**
   * The pairs of keys that can be filtered by. Only fixed-width keys are broadcast, as the size of
   * strings is unknown until they are collected.
   */
  def usableKeys(
      sourceKeys: Seq[Expression],
      filteredKeys: Seq[Expression]): (Seq[Expression], Seq[Expression]) =
    sourceKeys
      .zip(filteredKeys)
      .filter { case (key, _) =>
        EqualValues.areIdentical(key.dataType) && UnsafeRow.isFixedLength(key.dataType)
      }
      .unzip

  /** The size of some rows of keys. A row is an 8-byte null bitmap, and 8 bytes for each key. */
  def bytes(rows: Double, keys: Seq[Expression]): Double = rows * 8 * (1 + keys.length)

  /** Returns `side` itself, and every plan below it that has all of its `keys`. */
  def sources(side: LogicalPlan, keys: Seq[Expression]): Seq[KeySource] = {
    def within(child: LogicalPlan, keys: Seq[Expression]) =
      if (AttributeSet(keys).subsetOf(child.outputSet)) sources(child, keys) else Nil
    KeySource(side, keys) +: (side match {
      case Project(projectList, child) => within(child, renamed(keys, projectList))
      case Filter(_, child) => within(child, keys)
      case ExtractEquiJoinKeys(
            _: InnerLike | LeftSemi,
            leftKeys,
            rightKeys,
            _,
            _,
            left,
            right,
            _) =>
        // Each output row has the same value in both columns of a join key.
        def asKeysOf(own: Seq[Expression], other: Seq[Expression]) = {
          val partners = AttributeMap(other.zip(own).collect {
            case (column: Attribute, partner: Attribute)
                if EqualValues.areIdentical(column.dataType) =>
              column -> partner
          })
          keys.map(_.transformUp { case column: Attribute => partners.getOrElse(column, column) })
        }
        within(left, asKeysOf(leftKeys, rightKeys)) ++ within(right, asKeysOf(rightKeys, leftKeys))
      // The other side of an outer join is padded with nulls, which it does not have itself.
      case Join(left, _, LeftOuter | LeftExistence(_), _, _) => within(left, keys)
      case Join(_, right, RightOuter, _, _) => within(right, keys)
      case _ => Nil
    })
  }

  /** Rewrites expressions over a projection's output in terms of the columns that it renames. */
  private def renamed(values: Seq[Expression], projectList: Seq[NamedExpression]) = {
    val aliases = AttributeMap(projectList.collect { case alias @ Alias(column: Attribute, _) =>
      alias.toAttribute -> column
    })
    values.map(_.transformUp { case column: Attribute => aliases.getOrElse(column, column) })
  }

  /**
   * Finds the lowest place in `plan` for a filter on the join keys `values`. A filter moves below
   * an operator only if dropping rows there does not change the rows that remain.
   */
  def lowestSite(plan: LogicalPlan, values: Seq[Expression]): FilterSite = {
    val columns = AttributeSet(values)
    val here = FilterSite(plan, values, identity)
    def within(child: LogicalPlan, keys: Seq[Expression]) = {
      val site = lowestSite(child, keys)
      site.copy(rebuild = filtered =>
        plan.mapChildren(node => if (node eq child) site.rebuild(filtered) else node))
    }
    def canPushInto(child: LogicalPlan) =
      columns.subsetOf(child.outputSet) && !child.isInstanceOf[LogicalQueryStage]
    def hasJoinOrAggregate = plan.containsPattern(JOIN) || plan.exists(_.isInstanceOf[Aggregate])
    plan match {
      case _ if !hasJoinOrAggregate || !plan.deterministic => here
      case Project(projectList, child) =>
        val below = renamed(values, projectList)
        if (AttributeSet(below).subsetOf(child.outputSet)) within(child, below) else here
      case Filter(_, child) if canPushInto(child) => within(child, values)
      case node: Aggregate if !node.child.isInstanceOf[LogicalQueryStage] =>
        val below = renamed(values, node.aggregateExpressions)
        val areGroupingKeys =
          node.groupingExpressions.nonEmpty && AttributeSet(below).forall(column =>
            node.groupingExpressions.exists(_.semanticEquals(column)) &&
              EqualValues.areIdentical(column.dataType))
        if (areGroupingKeys) within(node.child, below) else here
      case Join(left, _, _: InnerLike | LeftSemi, _, _) if canPushInto(left) => within(left, values)
      case Join(_, right, _: InnerLike, _, _) if canPushInto(right) => within(right, values)
      case _ => here
    }
  }
}

/**
 * A place in one side of a join where its rows can be filtered.
 *
 * @param keys
 *   the side's join keys, in terms of `plan`
 * @param rebuild
 *   returns the whole side, given a replacement for `plan`
 */
private[joins] final case class FilterSite(
    plan: LogicalPlan,
    keys: Seq[Expression],
    rebuild: LogicalPlan => LogicalPlan) {

  /** Returns the side, with a semi join that keeps the rows whose keys `source` has. */
  def filteredBy(source: KeySource): LogicalPlan = {
    val keyRows = source.keyRows
    val condition = keys.zip(keyRows.output).map(EqualTo.tupled).reduceOption[Expression](And)
    rebuild(
      Join(plan, keyRows, LeftSemi, condition, JoinHint(None, Some(HintInfo(Some(BROADCAST))))))
  }
}
