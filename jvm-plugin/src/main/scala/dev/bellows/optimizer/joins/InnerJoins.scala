package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.plans.InnerLike
import org.apache.spark.sql.catalyst.plans.logical.{Join, JoinHint, LogicalPlan}

import dev.bellows.catalyst.ColumnSelection

/**
 * Matches the top join of a run of inner joins. A run is a tree of adjacent inner joins without
 * hints, with only column selections above and between them.
 */
private[joins] object InnerJoins {
  def unapply(plan: LogicalPlan): Option[Join] = plan match {
    case join @ Join(_, _, _: InnerLike, _, JoinHint.NONE) => Some(join)
    case ColumnSelection(child) => unapply(child)
    case _ => None
  }

  /** The plans that the run joins together, from left to right. */
  def inputs(plan: LogicalPlan): Seq[LogicalPlan] =
    unapply(plan).fold(Seq(plan))(_.children.flatMap(inputs))

  /** The joins of the run, from the bottom up. */
  def joins(plan: LogicalPlan): Seq[Join] =
    unapply(plan).toSeq.flatMap(join => join.children.flatMap(joins) :+ join)

  def mapInputs(plan: LogicalPlan)(f: LogicalPlan => LogicalPlan): LogicalPlan =
    if (unapply(plan).isDefined) plan.mapChildren(mapInputs(_)(f)) else f(plan)

  /** Whether no two inputs output the same column, so that the projections can be removed. */
  def haveDisjointColumns(inputs: Seq[LogicalPlan]): Boolean = {
    val columns = inputs.flatMap(_.output.map(_.exprId).distinct)
    columns.distinct.length == columns.length
  }
}
