package dev.bellows.rules

import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression, UnscaledValue}
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.aggregate.HashAggregateExec
import org.apache.spark.sql.types._

private[rules] object Totals {

  /** Whether a function can take any rows, in any order, without overflowing. */
  def cannotOverflow(function: AggregateFunction): Boolean = function match {
    case _: Count | _: Min | _: Max => true
    case sum: Sum => hasRoom(sum.child)
    case average: Average => average.dataType == DoubleType || hasRoom(average.child)
    case _ => false
  }

  /** Whether a first phase can be made two, of which the second merges the first's groups. */
  def canBeDivided(node: HashAggregateExec): Boolean =
    !node.isStreaming && node.requiredChildDistributionExpressions.isEmpty &&
      node.expressions.forall(_.deterministic) && node.aggregateExpressions.nonEmpty &&
      node.aggregateExpressions.forall(call =>
        call.mode == Partial && !call.isDistinct && cannotOverflow(call.aggregateFunction))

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

  /** Whether Spark's total holds billions of the greatest values, which its own rules count on too. */
  private def hasRoom(input: Expression): Boolean = (input, input.dataType) match {
    // Spark sums a decimal in this way only if it has ten digits to spare.
    case (_: UnscaledValue, _) => true
    case (_, ByteType | ShortType | IntegerType | FloatType | DoubleType) => true
    case (_, decimal: DecimalType) => decimal.precision + 10 <= DecimalType.MAX_PRECISION
    case _ => false
  }
}
