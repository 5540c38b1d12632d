package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.types.Decimal

/** The share of rows that pass a filter, if values are spread evenly and columns are independent. */
private[bellows] object Selectivity extends PredicateHelper {
  private val Unknown = 0.4

  /** The two bounds of a `BETWEEN` are not independent, and so are taken together. */
  def apply(conjuncts: Seq[Expression], input: Estimate): Double = {
    val (bounds, others) = conjuncts.map(each => (each, span(each, input))).partition(_._2.nonEmpty)
    val ranges = bounds.flatMap(_._2).groupBy(_.column).values.map { spans =>
      (spans.map(_.end).min - spans.map(_.start).max).max(spans.head.step)
    }
    ranges.product * others.map(each => single(each._1, input)).product
  }

  private def single(filter: Expression, input: Estimate): Double = {
    def some(value: Expression, count: Int) = (count / input(value).domain).min(1)
    filter match {
      case _: IsNotNull | _: DynamicPruning | _: BloomFilterMightContain => 1
      case _: IsNull | _: StringPredicate | _: StringRegexExpression => 0.1
      case Not(other) => (1 - single(other, input)).max(Unknown)
      case Or(left, right) =>
        val either = Seq(left, right).map(each => apply(splitConjunctivePredicates(each), input))
        either.sum.min(1)
      case Equality(value: Attribute, _: Literal) => some(value, 1)
      case Equality(_: Literal, value: Attribute) => some(value, 1)
      case In(value: Attribute, list) => some(value, list.length)
      case InSet(value: Attribute, set) => some(value, set.size)
      case _ => Unknown
    }
  }

  /** A part of a column's range, and the part that one value takes, where the whole is 0 to 1. */
  private final case class Span(column: ExprId, start: Double, end: Double, step: Double)

  private def span(filter: Expression, input: Estimate): Option[Span] = filter match {
    case comparison @ BinaryComparison(column: Attribute, Literal(value, _)) =>
      for {
        (min, max) <- input(column).range
        number <- Option(value).collect {
          case decimal: Decimal => decimal.toJavaBigDecimal.unscaledValue.doubleValue
          case number: Number => number.doubleValue
        }
        step = 1 / (max - min + 1)
        place = (values: Int) => ((number - min + values) * step).max(0).min(1)
        (start, end) <- Some(comparison).collect {
          case _: LessThan => (0.0, place(0))
          case _: LessThanOrEqual => (0.0, place(1))
          case _: GreaterThan => (place(1), 1.0)
          case _: GreaterThanOrEqual => (place(0), 1.0)
        }
      } yield Span(column.exprId, start, end, step)
    case _ => None
  }
}
