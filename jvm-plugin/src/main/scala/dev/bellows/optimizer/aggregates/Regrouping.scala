package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression}
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.aggregate.HashAggregateExec

import dev.bellows.analysis.MarkObserved
import dev.bellows.catalyst.AggregateProperties

/** The checks and the rewrite shared by the rules that change how an aggregate groups its rows. */
private[aggregates] object Regrouping {

  /**
   * Whether every call that is not `DISTINCT` gives the same result however its rows are
   * pre-grouped. Only then may a rule change a `DISTINCT` call or its filter, because such a change
   * can alter how Spark pre-groups the rows for all the calls.
   */
  def allowsChangingDistinct(calls: Seq[AggregateExpression]): Boolean =
    calls.forall(call =>
      call.isDistinct || AggregateProperties.canBeRegrouped(call.aggregateFunction))

  def callsIn(columns: Seq[Expression]): Seq[AggregateExpression] =
    columns.flatMap(_.collect { case call: AggregateExpression => call })

  /**
   * Whether a partial aggregate can be split in two, so that the second merges the first's groups.
   */
  def canPreAggregate(node: HashAggregateExec): Boolean =
    !node.isStreaming && node.requiredChildDistributionExpressions.isEmpty &&
      node.expressions.forall(_.deterministic) && node.aggregateExpressions.nonEmpty &&
      node.aggregateExpressions.forall(call =>
        call.mode == Partial && !call.isDistinct && AggregateProperties.canBeRegrouped(
          call.aggregateFunction)) &&
      !MarkObserved.lookup(node).isExact

  /**
   * Splits the partial aggregate `node` in two. The lower half groups `rows` by `keys`, and the
   * upper half merges the aggregation buffers by the original keys.
   *
   * @param between
   *   builds the operators between the halves, from the lower half and its buffer columns. The
   *   buffers must be the last columns of its result.
   */
  def preAggregate(node: HashAggregateExec, keys: Seq[Attribute], rows: SparkPlan)(
      between: (SparkPlan, Seq[Attribute]) => SparkPlan): SparkPlan = {
    val buffers = node.output.drop(node.groupingExpressions.length)
    val groups =
      node.copy(groupingExpressions = keys, resultExpressions = keys ++ buffers, child = rows)
    val input = between(groups, buffers)
    node.copy(
      aggregateExpressions =
        node.aggregateExpressions.map(_.copy(mode = PartialMerge, filter = None)),
      initialInputBufferOffset = input.output.length - buffers.length,
      child = input
    )
  }
}
