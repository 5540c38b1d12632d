package dev.bellows.vector

import scala.annotation.switch
import scala.collection.mutable.ArrayBuffer

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{BoundReference, UnsafeProjection, UnsafeRow}
import org.apache.spark.sql.types.{BinaryType, DataType, Decimal, DecimalType, NullType}
import org.apache.spark.sql.vectorized.ColumnVector
import org.apache.spark.unsafe.Platform
import org.apache.spark.unsafe.types.UTF8String

import dev.bellows.jni.Native

/**
 * Writes one column of each batch into the library's memory. One class with a switch serves every
 * type, because a virtual call for each value costs more than writing it.
 */
private[vector] final class ColumnWriter(columnType: DataType, ordinal: Int) {
  import Layout._

  private[this] val dataType = UnsafeEncoding.sqlType(columnType)
  val layout: Char = Layout.of(dataType)
  private[this] val isVoid = dataType == NullType
  private[this] val isBinary = dataType == BinaryType
  private[this] val isPacked = UnsafeEncoding.appliesTo(dataType)
  private[this] lazy val pack =
    UnsafeProjection.create(Seq(BoundReference(ordinal, dataType, nullable = true)))
  private[this] val isDecimal = dataType.isInstanceOf[DecimalType]
  private[this] val precision = if (isDecimal) dataType.asInstanceOf[DecimalType].precision else 0
  private[this] val scale = if (isDecimal) dataType.asInstanceOf[DecimalType].scale else 0

  private[this] var owner = 0L
  private[this] var bitmapBytes = 0L
  private[this] var values = 0L

  /** Zero until the first null. */
  private[this] var validity = 0L

  /** The buffers that long strings go to. Only the last has room, from `used` to `room`. */
  private[this] val chunks = ArrayBuffer.empty[Long]
  private[this] val chunkSizes = ArrayBuffer.empty[Long]
  private[this] var chunk = 0L
  private[this] var used = 0
  private[this] var room = 0

  /** Begins a column of at most `capacity` rows, in memory that `array` frees. */
  def start(array: Long, capacity: Int): Unit = {
    owner = array
    bitmapBytes = (capacity + 7L) / 8
    values = Native.allocate(owner, (capacity.toLong * bits(layout) + 7) / 8)
    if (layout == Bool) Platform.setMemory(values, 0, bitmapBytes)
    validity = 0L
    chunks.clear()
    chunkSizes.clear()
    used = 0
    room = 0
  }

  /** The `ArrowArray` struct for the first `rows` rows, all of which must have been written. */
  def finish(rows: Int): Long = {
    val variadic = if (layout == View) {
      endChunk()
      chunks.toArray :+ ArrowArray.list(owner, chunkSizes.toArray)
    } else {
      Array.emptyLongArray
    }
    ArrowArray.child(owner, rows, Array(validity, values) ++ variadic)
  }

  /** Writes its field of `row` as row `at`. Returns how many bytes it took outside its slot. */
  def write(at: Int, row: InternalRow): Int =
    if (isVoid || row.isNullAt(ordinal)) {
      putNull(at)
      0
    } else if (layout == View) {
      // An UnsafeRow stores all of these as it does strings, and getUTF8String does not copy.
      val bytes = row match {
        case unsafe: UnsafeRow => unsafe.getUTF8String(ordinal)
        case _ if isPacked => pack(row).getUTF8String(0)
        case _ if isBinary => UTF8String.fromBytes(row.getBinary(ordinal))
        case _ => row.getUTF8String(ordinal)
      }
      putBytes(at, bytes)
    } else {
      (layout: @switch) match {
        case Bool => putBoolean(at, row.getBoolean(ordinal))
        case I8 => Platform.putByte(null, values + at, row.getByte(ordinal))
        case I16 => Platform.putShort(null, values + 2L * at, row.getShort(ordinal))
        case I32 => Platform.putInt(null, values + 4L * at, row.getInt(ordinal))
        case F32 => Platform.putFloat(null, values + 4L * at, row.getFloat(ordinal))
        case F64 => Platform.putDouble(null, values + 8L * at, row.getDouble(ordinal))
        case _ =>
          row match {
            case unsafe: UnsafeRow if layout == I128 => putBigEndian(at, unsafe)
            case unsafe: UnsafeRow => putLong(at, unsafe.getLong(ordinal))
            case _ if isDecimal => putDecimal(at, row.getDecimal(ordinal, precision, scale))
            case _ => putLong(at, row.getLong(ordinal))
          }
      }
      0
    }

  /** Writes `count` rows of a fixed-width `vector`, starting at its row `from`. */
  def copy(vector: ColumnVector, from: Int, count: Int): Unit = {
    var at = 0
    while (at < count) {
      val row = from + at
      if (isVoid || vector.isNullAt(row)) putNull(at)
      else if (isDecimal) putDecimal(at, vector.getDecimal(row, precision, scale))
      else {
        (layout: @switch) match {
          case Bool => putBoolean(at, vector.getBoolean(row))
          case I8 => Platform.putByte(null, values + at, vector.getByte(row))
          case I16 => Platform.putShort(null, values + 2L * at, vector.getShort(row))
          case I32 => Platform.putInt(null, values + 4L * at, vector.getInt(row))
          case F32 => Platform.putFloat(null, values + 4L * at, vector.getFloat(row))
          case F64 => Platform.putDouble(null, values + 8L * at, vector.getDouble(row))
          case _ => putLong(at, vector.getLong(row))
        }
      }
      at += 1
    }
  }

  /** The slot is zeroed too: kernels compute on null rows, and follow their views. */
  private def putNull(at: Int): Unit = {
    if (validity == 0) {
      validity = Native.allocate(owner, bitmapBytes)
      Platform.setMemory(validity, -1, bitmapBytes)
    }
    flip(validity, at)
    (layout: @switch) match {
      case Bool => ()
      case I8 => Platform.putByte(null, values + at, 0)
      case I16 => Platform.putShort(null, values + 2L * at, 0)
      case I32 | F32 => Platform.putInt(null, values + 4L * at, 0)
      case I64 | F64 => putLong(at, 0L)
      case _ => putWide(at, 0L, 0L)
    }
  }

  private def flip(bitmap: Long, at: Int): Unit = {
    val address = bitmap + (at >> 3)
    Platform.putByte(null, address, (Platform.getByte(null, address) ^ 1 << (at & 7)).toByte)
  }

  private def putBoolean(at: Int, value: Boolean): Unit = if (value) flip(values, at)

  private def putLong(at: Int, value: Long): Unit = Platform.putLong(null, values + 8L * at, value)

  private def putWide(at: Int, low: Long, high: Long): Unit = {
    Platform.putLong(null, values + 16L * at, low)
    Platform.putLong(null, values + 16L * at + 8, high)
  }

  /** As in Spark's row writer, a value is brought to its type's scale, and null if too large. */
  private def putDecimal(at: Int, value: Decimal): Unit =
    if (!value.changePrecision(precision, scale)) {
      putNull(at)
    } else if (layout == I64) {
      putLong(at, value.toUnscaledLong)
    } else {
      val unscaled = value.toJavaBigDecimal.unscaledValue
      val low = unscaled.longValue
      putWide(
        at,
        low,
        if (unscaled.bitLength < 64) low >> 63 else unscaled.shiftRight(64).longValue)
    }

  /** An UnsafeRow holds a wide decimal as the bytes of a BigInteger, which need not be made. */
  private def putBigEndian(at: Int, row: UnsafeRow): Unit = {
    val offsetAndSize = row.getLong(ordinal)
    var address = row.getBaseOffset + (offsetAndSize >> 32)
    val end = address + offsetAndSize.toInt
    var low = Platform.getByte(row.getBaseObject, address).toLong >> 63
    var high = low
    while (address < end) {
      high = high << 8 | low >>> 56
      low = low << 8 | Platform.getByte(row.getBaseObject, address) & 0xffL
      address += 1
    }
    putWide(at, low, high)
  }

  private def putBytes(at: Int, bytes: UTF8String): Int = {
    val view = values + 16L * at
    val length = bytes.numBytes
    // Short views are compared whole, so their padding must be zero.
    putWide(at, length.toLong, 0L)
    if (length <= MaxInline) {
      bytes.writeToMemory(null, view + 4)
      0
    } else {
      if (length > room - used) newChunk(length)
      bytes.writeToMemory(null, chunk + used)
      Platform.putInt(null, view + 4, Platform.getInt(null, chunk + used))
      Platform.putInt(null, view + 8, chunks.length - 1)
      Platform.putInt(null, view + 12, used)
      used += length
      length
    }
  }

  private def newChunk(atLeast: Int): Unit = {
    val size = atLeast.max(ColumnWriter.FirstChunk << chunks.length.min(ColumnWriter.Doublings))
    chunk = Native.allocate(owner, size.toLong)
    endChunk()
    chunks += chunk
    used = 0
    room = size
  }

  private def endChunk(): Unit = if (chunks.nonEmpty) chunkSizes += used.toLong
}

private object ColumnWriter {
  private val FirstChunk = 16 << 10
  private val Doublings = 6
}
