package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.plans.InnerLike
import org.apache.spark.sql.catalyst.plans.logical.{Join, JoinHint, LogicalPlan}

import dev.bellows.catalyst.ColumnSelection

/** Matches the top join of a run of inner joins without hints, under any choice of its columns. */
private[joins] object InnerJoins {
  def unapply(plan: LogicalPlan): Option[Join] = plan match {
    case join @ Join(_, _, _: InnerLike, _, JoinHint.NONE) => Some(join)
    case ColumnSelection(child) => unapply(child)
    case _ => None
  }

  def inputs(plan: LogicalPlan): Seq[LogicalPlan] =
    unapply(plan).fold(Seq(plan))(_.children.flatMap(inputs))

  def joins(plan: LogicalPlan): Seq[Join] =
    unapply(plan).toSeq.flatMap(join => join.children.flatMap(joins) :+ join)

  def mapInputs(plan: LogicalPlan)(f: LogicalPlan => LogicalPlan): LogicalPlan =
    if (unapply(plan).isDefined) plan.mapChildren(mapInputs(_)(f)) else f(plan)

  /** Whether no column is the output of two inputs, so that the projections between can go. */
  def areDistinct(inputs: Seq[LogicalPlan]): Boolean = {
    val columns = inputs.flatMap(_.output.map(_.exprId).distinct)
    columns.distinct.length == columns.length
  }
}
