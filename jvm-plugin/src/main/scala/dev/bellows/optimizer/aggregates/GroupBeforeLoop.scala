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
 * Aggregates each task's rows before a nested loop join pairs them with every broadcast row, so
 * that only the groups are paired. The rule adds no shuffle.
 * {{{
 *   HashAggregate partial_sum(t.x) by t.a, u.b      HashAggregate merge_sum by t.a, u.b
 *     BroadcastNestedLoopJoin t.c < u.d               BroadcastNestedLoopJoin t.c < u.d
 *       t                                     =>        HashAggregate partial_sum(t.x) by t.a, t.c
 *       BroadcastExchange u                               t
 *                                                       BroadcastExchange u
 * }}}
 * The functions then see rows that have no match, which would be unsound if they could throw or
 * overflow. They also add values in a different order, which would be unsound for a rounded sum.
 */
private[bellows] object GroupBeforeLoop
    extends OptimizerRule[SparkPlan]("Groups rows before a nested loop join multiplies them.") {

  override protected def rewrite(plan: SparkPlan): SparkPlan = plan.transformUp {
    case node: HashAggregateExec if Regrouping.canPreAggregate(node) =>
      nestedLoopUnder(node.child).flatMap(preAggregate(node, _)).getOrElse(node)
  }

  private def nestedLoopUnder(plan: SparkPlan): Option[BroadcastNestedLoopJoinExec] = plan match {
    case ColumnSelection(child) =>
      nestedLoopUnder(child)
    case loop: BroadcastNestedLoopJoinExec if loop.joinType.isInstanceOf[InnerLike] => Some(loop)
    case _ => None
  }

  private def preAggregate(
      node: HashAggregateExec,
      loop: BroadcastNestedLoopJoinExec): Option[SparkPlan] = {
    val calls = node.aggregateExpressions
    val streamsLeft = loop.buildSide != BuildLeft
    val streamed = if (streamsLeft) loop.left else loop.right
    val neededColumns = AttributeSet(node.groupingExpressions ++ loop.condition)
    val keys = streamed.output.filter(neededColumns.contains).distinct
    // The expressions that the new aggregate would evaluate on rows that have no match.
    def evaluatedEarly = calls.flatMap(call => call.aggregateFunction.children ++ call.filter) ++
      streamed.collect {
        case project: ProjectExec => project.projectList
        case aggregate: BaseAggregateExec => aggregate.resultExpressions
      }.flatten
    // An aggregate with no keys would output one group even for a task with no rows.
    val applies = keys.nonEmpty && AttributeSet(calls).subsetOf(streamed.outputSet) &&
      keys.forall(key => EqualValues.areIdentical(key.dataType)) &&
      loop.condition.forall(_.deterministic) && !CanThrow(evaluatedEarly, conf)
    Shim.when(applies)(Regrouping.preAggregate(node, keys, streamed) { (groups, buffers) =>
      val pairs = if (streamsLeft) loop.copy(left = groups) else loop.copy(right = groups)
      ProjectExec(AttributeSet(node.groupingExpressions).toSeq ++ buffers, pairs)
    })
  }
}
