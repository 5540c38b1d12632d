package dev.bellows.vector

import java.math.{BigDecimal => JavaDecimal, BigInteger}
import java.nio.ByteBuffer

import org.apache.spark.sql.types.{DataType, Decimal}
import org.apache.spark.unsafe.Platform
import org.apache.spark.unsafe.types.UTF8String

/**
 * Reads one column of an [[ArrowBatch]] in place. A single class handles every type, so that calls
 * from Spark's generated code are monomorphic and get inlined.
 */
final class ArrowVector private[bellows] (columnType: DataType) extends NestedVector(columnType) {
  private[this] val bitWidth = Layout.bitWidth(Layout.forType(columnType))
  private[this] var length = 0

  /** The addresses of the buffer list, the validity bitmap (0 if no nulls) and the values. */
  private[this] var buffers = 0L
  private[this] var validity = 0L
  private[this] var values = 0L

  /**
   * The Arrow offset, which is the first row's position in a bitmap. For values of a byte or more,
   * the offset is already included in `values`.
   */
  private[this] var firstBit = 0L

  private[bellows] def bind(array: Long): Unit = {
    length = ArrowArray.get(array, ArrowArray.Length).toInt
    firstBit = ArrowArray.get(array, ArrowArray.Offset)
    buffers = ArrowArray.get(array, ArrowArray.Buffers)
    // Buffer 0 is the validity bitmap, and buffer 1 holds the values.
    val hasNoNulls = ArrowArray.get(array, ArrowArray.NullCount) == 0
    validity = if (hasNoNulls) 0L else ArrowArray.pointer(buffers, 0)
    values = ArrowArray.pointer(buffers, 1) + firstBit * (bitWidth / 8)
  }

  private def isBitSet(bitmap: Long, row: Int): Boolean = {
    val index = firstBit + row
    (Platform.getByte(null, bitmap + (index >> 3)) >> (index & 7).toInt & 1) != 0
  }

  override def hasNull: Boolean = validity != 0 && super.hasNull
  override def numNulls: Int = if (validity == 0) 0 else super.numNulls
  override def isNullAt(row: Int): Boolean = validity != 0 && !isBitSet(validity, row)

  override def getBoolean(row: Int): Boolean = isBitSet(values, row)
  override def getByte(row: Int): Byte = Platform.getByte(null, values + row)
  override def getShort(row: Int): Short = Platform.getShort(null, values + 2L * row)
  override def getInt(row: Int): Int = Platform.getInt(null, values + 4L * row)
  override def getLong(row: Int): Long = Platform.getLong(null, values + 8L * row)
  override def getFloat(row: Int): Float = Platform.getFloat(null, values + 4L * row)
  override def getDouble(row: Int): Double = Platform.getDouble(null, values + 8L * row)

  override def getDecimal(row: Int, precision: Int, scale: Int): Decimal =
    if (isNullAt(row)) null
    else if (bitWidth == 64) Decimal.createUnsafe(getLong(row), precision, scale)
    else Decimal(wideDecimal(row, scale), precision, scale)

  /**
   * Reads a 128-bit decimal. The result is a `BigDecimal` even if it would fit in a long, because
   * some methods of Spark's compact `Decimal` fail when the scale is above 18.
   */
  private def wideDecimal(row: Int, scale: Int): JavaDecimal = {
    val low = Platform.getLong(null, values + 16L * row)
    val high = Platform.getLong(null, values + 16L * row + 8)
    // The value fits in a long if the high half only extends the low half's sign.
    if (high == low >> 63) {
      JavaDecimal.valueOf(low, scale)
    } else {
      val bigEndian = ByteBuffer.allocate(16).putLong(high).putLong(low).array
      new JavaDecimal(new BigInteger(bigEndian), scale)
    }
  }

  override def getUTF8String(row: Int): UTF8String =
    if (isNullAt(row)) {
      null
    } else {
      // See `Layout.View` for the fields of a view. Data buffers start at index 2.
      val view = values + 16L * row
      val size = Platform.getInt(null, view)
      val address =
        if (size <= Layout.MaxInline) view + 4
        else {
          val buffer = ArrowArray.pointer(buffers, 2 + Platform.getInt(null, view + 8))
          buffer + Integer.toUnsignedLong(Platform.getInt(null, view + 12))
        }
      UTF8String.fromAddress(null, address, size)
    }

  override def getBinary(row: Int): Array[Byte] =
    if (isNullAt(row)) null else getUTF8String(row).getBytes

  override protected def numRows: Int = length
  override protected def catalystValue(row: Int): AnyRef =
    UnsafeEncoding.read(getBinary(row), dataType)
}
