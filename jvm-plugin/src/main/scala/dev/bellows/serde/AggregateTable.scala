package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.types._

/** Maps Catalyst's aggregate functions to the native ones that `plan.proto` lists. */
private[serde] object AggregateTable {

  /**
   * A call of a native aggregate function.
   *
   * @param parameter
   *   a constant that the merge phase needs: the element type (sent as a typed null), the relative
   *   error, or a Bloom filter's header
   */
  final case class Entry(name: String, args: Seq[Expression], parameter: Option[Literal] = None)

  def apply(function: AggregateFunction): Entry = {
    def named(name: String) = Entry(name, function.children)
    // Native `first`, `last`, `collect_list` and `collect_set` take a second argument, and skip the
    // rows on which that argument is null.
    def withNullCheck(value: Expression, ignoreNulls: Boolean) =
      Seq(value, if (ignoreNulls) value else Literal(true))
    def typedNull(value: Expression) = Some(Literal(null, value.dataType))
    def collectEntry(name: String, value: Expression) =
      Entry(
        name,
        withNullCheck(value, !function.dataType.asInstanceOf[ArrayType].containsNull),
        typedNull(value))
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
      case first: First => Entry("first", withNullCheck(first.child, first.ignoreNulls))
      case last: Last => Entry("last", withNullCheck(last.child, last.ignoreNulls))
      case list: CollectList => collectEntry("collect_list", list.child)
      case set: CollectSet => collectEntry("collect_set", set.child)
      case percentile: PercentileBase if percentile.frequencyExpression == Literal(1L) =>
        Entry("percentile", Seq(percentile.child), typedNull(percentile.child))
      case approximate: ApproximatePercentile =>
        val accuracy = approximate.accuracyExpression.eval().asInstanceOf[Number].longValue
        Entry("percentile_approx", Seq(asDouble(approximate.child)), Some(Literal(1.0 / accuracy)))
      case bloom: BloomFilterAggregate =>
        val header = bloom.serialize(bloom.createAggregationBuffer()).take(BloomHeaderBytes)
        Entry("bloom_filter", Seq(bloom.child), Some(Literal(header)))
      case _ => Unsupported(s"no native aggregate for ${function.prettyName}")
    }
  }

  /** Spark has two versions of the Bloom filter format. This is the longer header's size. */
  private final val BloomHeaderBytes = 16

  private def asDouble(value: Expression): Expression = value.dataType match {
    case _: NumericType => Cast(value, DoubleType)
    case DateType => asDouble(UnixDate(value))
    case TimestampType => asDouble(UnixMicros(value))
    case other => Unsupported(s"no native approximate percentile of ${other.catalogString}")
  }
}
