package dev.bellows.planner

import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, Join, LogicalPlan, Sort}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{SparkPlan, SparkStrategy}
import org.apache.spark.sql.execution.adaptive.LogicalQueryStage

/**
 * Plans nothing, and marks the joins and aggregates that a sort reads from.
 * {{{
 *   Sort(k) <- Project <- Join(k)    =>  Spark plans only  Project <- SortMergeJoin(k)
 * }}}
 * Spark deletes a sort whose input is in order anyway, and leaves no sign that the order is wanted.
 */
private[planner] object MarkSortedInput extends SparkStrategy {
  private val Marked = TreeNodeTag[Unit]("bellows.sorted")

  override def apply(plan: LogicalPlan): Seq[SparkPlan] = {
    if (plan.isInstanceOf[Sort]) mark(plan)
    Nil
  }

  private def mark(plan: LogicalPlan): Unit = {
    if (plan.isInstanceOf[Join] || plan.isInstanceOf[Aggregate]) plan.setTagValue(Marked, ())
    if (!plan.isInstanceOf[Aggregate]) plan.children.foreach(mark)
  }

  /** Whether a sort may have been deleted on the strength of this node's order. */
  def isMarked(node: SparkPlan): Boolean = node.logicalLink.exists {
    case stage: LogicalQueryStage => stage.logicalPlan.getTagValue(Marked).isDefined
    case logical => logical.getTagValue(Marked).isDefined
  }
}
