package dev.bellows.catalyst

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.types._

/** Says for which types a value can be replaced by any other value that equals it. */
private[bellows] object EqualValues {

  /**
   * Whether no expression can distinguish two equal values of this type. Counter-examples are `0.0`
   * and `-0.0`, two spellings of a string under a collation, and nested values that contain either.
   */
  def areIdentical(dataType: DataType): Boolean = dataType match {
    case BooleanType | ByteType | ShortType | IntegerType | LongType | _: DecimalType => true
    case StringType | BinaryType | DateType | TimestampType | TimestampNTZType | _: Shim.TimeType =>
      true
    case _: YearMonthIntervalType | _: DayTimeIntervalType => true
    case _ => false
  }
}
