package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.types._

/** Catalyst's aggregate functions that have a native one, as `plan.proto` lists them. */
private[serde] object AggregateTable {
  final case class Entry(name: String, args: Seq[Expression], parameter: Option[Literal] = None)

  def apply(function: AggregateFunction): Entry = {
    def named(name: String) = Entry(name, function.children)
    def counting(value: Expression, ignoreNulls: Boolean) =
      Seq(value, if (ignoreNulls) value else Literal(true))
    def typeOf(value: Expression) = Some(Literal(null, value.dataType))
    def collecting(name: String, value: Expression) =
      Entry(
        name,
        counting(value, !function.dataType.asInstanceOf[ArrayType].containsNull),
        typeOf(value))
    function match {
      case _: Count => named("count")
      case _: Sum => named("sum")
      case _: Average => named("avg")
      case _: Min => named("min")
      case _: Max => named("max")
      case _: MinBy => named("min_by")
      case _: MaxBy => named("max_by")
      case _: BitAndAgg => named("bit_and")
      case _: BitOrAgg => named("bit_or")
      case _: BitXorAgg => named("bit_xor")
      case _: CentralMomentAgg => named("moments")
      case _: Covariance | _: PearsonCorrelation => named("co_moments")
      case _: HyperLogLogPlusPlus => named("approx_count_distinct")
      case first: First => Entry("first", counting(first.child, first.ignoreNulls))
      case last: Last => Entry("last", counting(last.child, last.ignoreNulls))
      case list: CollectList => collecting("collect_list", list.child)
      case set: CollectSet => collecting("collect_set", set.child)
      case exact: PercentileBase if exact.frequencyExpression == Literal(1L) =>
        Entry("percentile", Seq(exact.child), typeOf(exact.child))
      case rough: ApproximatePercentile =>
        val accuracy = rough.accuracyExpression.eval().asInstanceOf[Number].longValue
        Entry("percentile_approx", Seq(asDouble(rough.child)), Some(Literal(1.0 / accuracy)))
      case bloom: BloomFilterAggregate =>
        val header = bloom.serialize(bloom.createAggregationBuffer()).take(BloomHeaderBytes)
        Entry("bloom_filter", Seq(bloom.child), Some(Literal(header)))
      case _ => Unsupported(s"no native aggregate for ${function.prettyName}")
    }
  }

  /** The longer of the two versions'. */
  private final val BloomHeaderBytes = 16

  private def asDouble(value: Expression): Expression = value.dataType match {
    case _: NumericType => Cast(value, DoubleType)
    case DateType => asDouble(UnixDate(value))
    case TimestampType => asDouble(UnixMicros(value))
    case other => Unsupported(s"no native approximate percentile of ${other.catalogString}")
  }
}
