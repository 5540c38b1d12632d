package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression}
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.aggregate.HashAggregateExec

import dev.bellows.analysis.MarkObserved
import dev.bellows.catalyst.AggregateProperties

/** When and how the rules may regroup the rows of an aggregate. */
private[aggregates] object Regrouping {

  /**
   * Whether the functions beside a `DISTINCT` one can be regrouped. Spark groups their rows by its
   * arguments first, or does not, according to the other `DISTINCT` functions and their filters.
   */
  def allowsChangingDistinct(calls: Seq[AggregateExpression]): Boolean =
    calls.forall(call =>
      call.isDistinct || AggregateProperties.canBeRegrouped(call.aggregateFunction))

  def callsIn(columns: Seq[Expression]): Seq[AggregateExpression] =
    columns.flatMap(_.collect { case call: AggregateExpression => call })

  /** Whether a partial aggregate can be made two, of which the second merges the first's groups. */
  def canBeDivided(node: HashAggregateExec): Boolean =
    !node.isStreaming && node.requiredChildDistributionExpressions.isEmpty &&
      node.expressions.forall(_.deterministic) && node.aggregateExpressions.nonEmpty &&
      node.aggregateExpressions.forall(call =>
        call.mode == Partial && !call.isDistinct && AggregateProperties.canBeRegrouped(
          call.aggregateFunction)) &&
      !MarkObserved.of(node).isExact

  /** Groups `rows` by `keys`, and merges what `between` makes of those groups and their buffers. */
  def divided(node: HashAggregateExec, keys: Seq[Attribute], rows: SparkPlan)(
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
