package dev.bellows.catalyst

import org.apache.spark.sql.catalyst.expressions.{Expression, UnscaledValue}
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.types._

/** What can be proved of Spark's aggregate functions. Nothing is assumed of any other. */
private[bellows] object AggregateProperties {

  /** Whether a row counts for nothing if one of the function's arguments is null. */
  def ignoresNulls(function: AggregateFunction): Boolean = function match {
    case count: Count => count.children.nonEmpty
    case _: Sum | _: Average | _: Min | _: Max | _: CentralMomentAgg | _: BitAggregate => true
    case _ => false
  }

  /**
   * Whether the result is the same in whatever order the rows come. In a floating-point sum, large
   * values that cancel in one order swallow the small ones in another.
   */
  def ignoresOrder(function: AggregateFunction): Boolean = function match {
    case _: Count | _: Min | _: Max | _: BitAggregate | _: CentralMomentAgg => true
    case sum: Sum => sum.dataType != DoubleType
    case average: Average => average.dataType != DoubleType || isExactInDouble(average.child)
    case _ => false
  }

  /** Whether the function can take any rows, in any order, without overflowing. */
  def cannotOverflow(function: AggregateFunction): Boolean = function match {
    case _: Count | _: Min | _: Max => true
    case sum: Sum => hasRoom(sum.child)
    case average: Average => average.dataType == DoubleType || hasRoom(average.child)
    case _ => false
  }

  /** Whether subtotals over any division of the rows merge to the same result. */
  def canBeRegrouped(function: AggregateFunction): Boolean =
    cannotOverflow(function) && ignoresOrder(function)

  /** Spark averages a decimal as an `UnscaledValue` only if it holds a double's sum to be exact. */
  private def isExactInDouble(input: Expression): Boolean =
    input.isInstanceOf[UnscaledValue] || Seq(ByteType, ShortType, IntegerType).contains(
      input.dataType)

  /** Whether Spark's total holds billions of the greatest values, which its own rules count on too. */
  private def hasRoom(input: Expression): Boolean = (input, input.dataType) match {
    // Spark sums a decimal in this way only if it has ten digits to spare.
    case (_: UnscaledValue, _) => true
    case (_, ByteType | ShortType | IntegerType | FloatType | DoubleType) => true
    case (_, decimal: DecimalType) => decimal.precision + 10 <= DecimalType.MAX_PRECISION
    case _ => false
  }
}
