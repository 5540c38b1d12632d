package dev.bellows.vector

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.types._

/**
 * The physical layouts of columns, each named by the first letter of its Arrow format string. The
 * JVM and the native library check that they agree on a batch's letters before the batch is read.
 */
private[bellows] object Layout {
  final val Bool = 'b'
  final val I8 = 'c'
  final val I16 = 's'
  final val I32 = 'i'
  final val I64 = 'l'
  final val I128 = 'd'
  final val F32 = 'f'
  final val F64 = 'g'

  /**
   * Arrow's 16-byte binary view. A 4-byte length is followed either by the value itself, or by the
   * value's first four bytes, the index of a data buffer and an offset into that buffer.
   */
  final val View = 'v'

  /** The length of the longest value that is stored inline in its view. */
  final val MaxInline = 12

  def forType(dataType: DataType): Char = UnsafeEncoding.sqlType(dataType) match {
    case NullType | BooleanType => Bool
    case ByteType => I8
    case ShortType => I16
    case IntegerType | DateType | _: YearMonthIntervalType => I32
    case LongType | TimestampType | TimestampNTZType | _: DayTimeIntervalType | _: Shim.TimeType =>
      I64
    case decimal: DecimalType => if (decimal.precision <= Decimal.MAX_LONG_DIGITS) I64 else I128
    case FloatType => F32
    case DoubleType => F64
    case _: StringType | BinaryType => View
    case _ if UnsafeEncoding.appliesTo(dataType) => View
    case _ => throw new IllegalArgumentException(s"Bellows has no layout for ${dataType.sql}")
  }

  def bitWidth(layout: Char): Int = layout match {
    case Bool => 1
    case I8 => 8
    case I16 => 16
    case I32 | F32 => 32
    case I64 | F64 => 64
    case _ => 128
  }
}
