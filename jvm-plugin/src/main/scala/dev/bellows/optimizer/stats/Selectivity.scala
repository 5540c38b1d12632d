package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.types.Decimal

/**
 * Estimates the fraction of rows that pass a filter. Values are assumed to be uniformly
 * distributed, and columns to be independent.
 */
private[bellows] object Selectivity extends PredicateHelper {

  /** The selectivity of a predicate about which nothing is known. */
  private val Unknown = 0.4

  /** The selectivity of `IS NULL`, and of a string match such as `LIKE`. */
  private val NullOrPattern = 0.1

  /**
   * Bounds on one column, such as those of a `BETWEEN`, are not independent. Their intervals are
   * intersected, and the selectivities of all other conjuncts are multiplied.
   */
  def apply(conjuncts: Seq[Expression], input: Estimate): Double = {
    val (bounds, others) =
      conjuncts.map(conjunct => (conjunct, interval(conjunct, input))).partition(_._2.nonEmpty)
    val ranges = bounds.flatMap(_._2).groupBy(_.column).values.map { intervals =>
      // Even an empty intersection counts as one value, so that the estimate is never zero.
      (intervals.map(_.end).min - intervals.map(_.start).max).max(intervals.head.step)
    }
    ranges.product * others.map { case (conjunct, _) => ofPredicate(conjunct, input) }.product
  }

  private def ofPredicate(filter: Expression, input: Estimate): Double = {
    def oneOfValues(value: Expression, count: Int) = (count / input(value).distinctValues).min(1)
    filter match {
      case _: IsNotNull | _: DynamicPruning | _: BloomFilterMightContain => 1
      case _: IsNull | _: StringPredicate | _: StringRegexExpression => NullOrPattern
      case Not(other) => (1 - ofPredicate(other, input)).max(Unknown)
      case Or(left, right) =>
        val sides = Seq(left, right).map(side => apply(splitConjunctivePredicates(side), input))
        sides.sum.min(1)
      case Equality(value: Attribute, _: Literal) => oneOfValues(value, 1)
      case Equality(_: Literal, value: Attribute) => oneOfValues(value, 1)
      case In(value: Attribute, list) => oneOfValues(value, list.length)
      case InSet(value: Attribute, set) => oneOfValues(value, set.size)
      case _ => Unknown
    }
  }

  /**
   * The interval of a column's values that passes a comparison, with the column's range scaled to
   * run from 0 to 1.
   *
   * @param step
   *   the width of one value on that scale
   */
  private final case class Interval(column: ExprId, start: Double, end: Double, step: Double)

  private def interval(filter: Expression, input: Estimate): Option[Interval] = filter match {
    case comparison @ BinaryComparison(column: Attribute, Literal(value, _)) =>
      for {
        (min, max) <- input(column).range
        number <- Option(value).collect {
          case decimal: Decimal => decimal.toJavaBigDecimal.unscaledValue.doubleValue
          case number: Number => number.doubleValue
        }
        step = 1 / (max - min + 1)
        // `position(0)` is where the literal's own step starts, and `position(1)` is where it ends.
        position = (offset: Int) => ((number - min + offset) * step).max(0).min(1)
        (start, end) <- Some(comparison).collect {
          case _: LessThan => (0.0, position(0))
          case _: LessThanOrEqual => (0.0, position(1))
          case _: GreaterThan => (position(1), 1.0)
          case _: GreaterThanOrEqual => (position(0), 1.0)
        }
      } yield Interval(column.exprId, start, end, step)
    case _ => None
  }
}
