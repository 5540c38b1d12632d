package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.AttributeSet
import org.apache.spark.sql.catalyst.optimizer.BuildLeft
import org.apache.spark.sql.catalyst.plans.InnerLike
import org.apache.spark.sql.execution.{ProjectExec, SparkPlan}
import org.apache.spark.sql.execution.aggregate.{BaseAggregateExec, HashAggregateExec}
import org.apache.spark.sql.execution.joins.BroadcastNestedLoopJoinExec

import dev.bellows.catalyst.{ColumnSelection, EqualValues}
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.serde.CanThrow

/**
 * Groups a task's rows before a nested loop pairs each with every row of a broadcast, so that only
 * the groups are paired. It adds no shuffle.
 * {{{
 *   partial sum(t.x) by (t.a, u.b) <- NestedLoop(t, u, t.c < u.d)
 *     =>  merge sum by (t.a, u.b) <- NestedLoop(partial sum(t.x) by (t.a, t.c) <- t, u, t.c < u.d)
 * }}}
 * The functions come to see rows without a pair, which is unsound if they can throw or overflow,
 * and add their values in another order, which is unsound if a total is rounded.
 */
private[bellows] object GroupBeforeLoop
    extends OptimizerRule[SparkPlan]("Groups rows before a nested loop join multiplies them.") {

  override protected def rewrite(plan: SparkPlan): SparkPlan = plan.transformUp {
    case node: HashAggregateExec if Regrouping.canBeDivided(node) =>
      loopUnder(node.child).flatMap(divided(node, _)).getOrElse(node)
  }

  private def loopUnder(plan: SparkPlan): Option[BroadcastNestedLoopJoinExec] = plan match {
    case ColumnSelection(child) =>
      loopUnder(child)
    case loop: BroadcastNestedLoopJoinExec if loop.joinType.isInstanceOf[InnerLike] => Some(loop)
    case _ => None
  }

  private def divided(
      node: HashAggregateExec,
      loop: BroadcastNestedLoopJoinExec): Option[SparkPlan] = {
    val (calls, isLeft) = (node.aggregateExpressions, loop.buildSide != BuildLeft)
    val streamed = if (isLeft) loop.left else loop.right
    val read = AttributeSet(node.groupingExpressions ++ loop.condition)
    val keys = streamed.output.filter(read.contains).distinct
    def computed = calls.flatMap(call => call.aggregateFunction.children ++ call.filter) ++
      streamed.collect {
        case project: ProjectExec => project.projectList
        case aggregate: BaseAggregateExec => aggregate.resultExpressions
      }.flatten
    // With no keys, a task without rows would yield a group.
    val applies = keys.nonEmpty && AttributeSet(calls).subsetOf(streamed.outputSet) &&
      keys.forall(key => EqualValues.areIdentical(key.dataType)) &&
      loop.condition.forall(_.deterministic) && !CanThrow(computed, conf)
    Shim.when(applies)(Regrouping.divided(node, keys, streamed) { (groups, buffers) =>
      val pairs = if (isLeft) loop.copy(left = groups) else loop.copy(right = groups)
      ProjectExec(AttributeSet(node.groupingExpressions).toSeq ++ buffers, pairs)
    })
  }
}
