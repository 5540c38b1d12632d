package dev.bellows.catalyst

import org.apache.spark.sql.catalyst.expressions.{Expression, UnscaledValue}
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.types._

/**
 * Properties of Spark's built-in aggregate functions that make a plan rewrite safe. Every check is
 * false for a function that is not listed here.
 */
private[bellows] object AggregateProperties {

  /** Whether the function skips a row in which one of its arguments is null. */
  def ignoresNulls(function: AggregateFunction): Boolean = function match {
    case count: Count => count.children.nonEmpty
    case _: Sum | _: Average | _: Min | _: Max | _: CentralMomentAgg | _: BitAggregate => true
    case _ => false
  }

  /**
   * Whether the result is independent of the order of the input rows. A floating-point sum is not:
   * large values that cancel out in one order absorb the small values in another.
   */
  def ignoresOrder(function: AggregateFunction): Boolean = function match {
    case _: Count | _: Min | _: Max | _: BitAggregate | _: CentralMomentAgg => true
    case sum: Sum => sum.dataType != DoubleType
    case average: Average => average.dataType != DoubleType || isExactInDouble(average.child)
    case _ => false
  }

  /** Whether the function can aggregate any subset of the rows, in any order, without overflow. */
  def cannotOverflow(function: AggregateFunction): Boolean = function match {
    case _: Count | _: Min | _: Max => true
    case sum: Sum => sumHasHeadroom(sum.child)
    case average: Average => average.dataType == DoubleType || sumHasHeadroom(average.child)
    case _ => false
  }

  /** Whether partial results over any partitioning of the rows merge to the same final result. */
  def canBeRegrouped(function: AggregateFunction): Boolean =
    cannotOverflow(function) && ignoresOrder(function)

  /**
   * Whether summing `input` as a double loses no precision. Spark rewrites a decimal average to use
   * `UnscaledValue` only when it considers that sum exact.
   */
  private def isExactInDouble(input: Expression): Boolean =
    input.isInstanceOf[UnscaledValue] || Seq(ByteType, ShortType, IntegerType).contains(
      input.dataType)

  /**
   * Whether the type in which Spark sums `input` can hold billions of maximal values. Spark's own
   * optimiser rules rely on the same margin.
   */
  private def sumHasHeadroom(input: Expression): Boolean = (input, input.dataType) match {
    // Spark sums a decimal as an `UnscaledValue` only if the sum has ten digits to spare.
    case (_: UnscaledValue, _) => true
    case (_, ByteType | ShortType | IntegerType | FloatType | DoubleType) => true
    // Spark's sum has ten more digits than its input, unless that would exceed the maximum.
    case (_, decimal: DecimalType) => decimal.precision + 10 <= DecimalType.MAX_PRECISION
    case _ => false
  }
}
