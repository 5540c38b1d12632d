package dev.bellows.catalyst

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.types._

private[bellows] object EqualValues {

  /**
   * Whether no expression can tell two equal values of a type apart. One can `0.0` and `-0.0`, two
   * spellings under a collation, and nested values that hold those.
   */
  def areIdentical(dataType: DataType): Boolean = dataType match {
    case BooleanType | ByteType | ShortType | IntegerType | LongType | _: DecimalType => true
    case StringType | BinaryType | DateType | TimestampType | TimestampNTZType | _: Shim.TimeType =>
      true
    case _: YearMonthIntervalType | _: DayTimeIntervalType => true
    case _ => false
  }
}
