package dev.bellows.write

import org.apache.spark.sql.catalyst.util.TypeUtils
import org.apache.spark.sql.types.{DataType, Decimal, DecimalType, DoubleType, FloatType}

import dev.bellows.proto
import dev.bellows.serde.ProtoTypes

/** Adds up the page headers of one leaf column of a file, for a table format's statistics. */
private[bellows] final class LeafSummary(dataType: DataType) {

  /** Unlike Spark's order, this puts -0.0 before 0.0. Iceberg's readers rely on that in bounds. */
  private[this] lazy val ordering: Ordering[Any] = dataType match {
    case FloatType | DoubleType =>
      (a: Any, b: Any) => a.asInstanceOf[Comparable[Any]].compareTo(b)
    case _ => TypeUtils.getInterpretedOrdering(dataType)
  }

  /** The least and the greatest value in Catalyst's form, ignoring nulls and NaNs. */
  var bounds: Option[(Any, Any)] = None
  var nans = 0L

  /** See `Page.null_rows` in `plan.proto`. */
  var nullRows = 0L

  private[write] def add(page: proto.Page): Unit = {
    nans += page.getNans
    nullRows += page.getNullRows
    if (page.getExtremesCount > 0) {
      val (min, max) = (toCatalyst(page.getExtremes(0)), toCatalyst(page.getExtremes(1)))
      bounds = Some(bounds.fold((min, max)) { case (least, greatest) =>
        (ordering.min(least, min), ordering.max(greatest, max))
      })
    }
  }

  private def toCatalyst(value: proto.Value): Any = dataType match {
    case decimal: DecimalType if value.hasInteger =>
      Decimal.createUnsafe(value.getInteger, decimal.precision, decimal.scale)
    case _ => ProtoTypes.toCatalystValue(value, dataType)
  }
}
