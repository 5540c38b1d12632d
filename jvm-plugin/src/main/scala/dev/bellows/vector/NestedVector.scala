package dev.bellows.vector

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters
import org.apache.spark.sql.catalyst.util.{ArrayData, MapData}
import org.apache.spark.sql.types._
import org.apache.spark.sql.vectorized.{ColumnarArray, ColumnarMap, ColumnVector}
import org.apache.spark.unsafe.types.{CalendarInterval, UTF8String}

/**
 * Implements `ColumnVector`'s accessors for nested types. Spark expects child vectors, whereas the
 * native library stores each nested value whole, so the children are views over those values.
 *
 * This is slow, and only serves Spark code that reads batches. When Spark needs rows, the native
 * library writes `UnsafeRow`s instead.
 */
abstract class NestedVector(columnType: DataType) extends ColumnVector(columnType) {

  /** Returns a non-null row's value in Catalyst's internal representation. */
  protected def catalystValue(row: Int): AnyRef

  protected def numRows: Int

  /** Does nothing, because the memory belongs to the iterator that returned the batch. */
  override def close(): Unit = ()

  override def hasNull: Boolean = (0 until numRows).exists(isNullAt)
  override def numNulls: Int = (0 until numRows).count(isNullAt)

  private def elements(array: ArrayData, elementType: DataType) =
    new ChildVector(elementType, () => array.numElements(), _ => array, identity)

  override def getArray(row: Int): ColumnarArray = if (isNullAt(row)) null
  else {
    val array = catalystValue(row).asInstanceOf[ArrayData]
    val elementType = dataType.asInstanceOf[ArrayType].elementType
    new ColumnarArray(elements(array, elementType), 0, array.numElements())
  }

  override def getMap(row: Int): ColumnarMap = if (isNullAt(row)) null
  else {
    val map = catalystValue(row).asInstanceOf[MapData]
    val mapType = dataType.asInstanceOf[MapType]
    val keys = elements(map.keyArray(), mapType.keyType)
    new ColumnarMap(keys, elements(map.valueArray(), mapType.valueType), 0, map.numElements())
  }

  /** A struct's fields. Spark's vectors also represent variants and intervals as structs. */
  private def fields(row: Int): InternalRow = if (isNullAt(row)) null
  else {
    catalystValue(row) match {
      case variant: Shim.VariantVal => InternalRow(variant.getValue, variant.getMetadata)
      case interval: CalendarInterval =>
        InternalRow(interval.months, interval.days, interval.microseconds)
      case struct => struct.asInstanceOf[InternalRow]
    }
  }

  override def getChild(ordinal: Int): ColumnVector = {
    // An interval is (months: int, days: int, microseconds: long). A variant is two binary fields.
    val fieldType = dataType match {
      case struct: StructType => struct(ordinal).dataType
      case CalendarIntervalType => if (ordinal < 2) IntegerType else LongType
      case _ => BinaryType
    }
    new ChildVector(fieldType, () => numRows, fields, _ => ordinal)
  }
}

/**
 * A child vector of a nested column: the elements of one array, or one field of every struct.
 *
 * @param container
 *   returns the array or struct that holds a row's value. A null container makes the row null.
 * @param ordinalIn
 *   returns the position of a row's value in its container
 */
private final class ChildVector(
    columnType: DataType,
    countRows: () => Int,
    container: Int => SpecializedGetters,
    ordinalIn: Int => Int)
    extends NestedVector(columnType) {
  override protected def catalystValue(row: Int): AnyRef =
    container(row).get(ordinalIn(row), dataType)
  override protected def numRows: Int = countRows()

  override def isNullAt(row: Int): Boolean =
    Option(container(row)).forall(_.isNullAt(ordinalIn(row)))
  override def getBoolean(row: Int): Boolean = container(row).getBoolean(ordinalIn(row))
  override def getByte(row: Int): Byte = container(row).getByte(ordinalIn(row))
  override def getShort(row: Int): Short = container(row).getShort(ordinalIn(row))
  override def getInt(row: Int): Int = container(row).getInt(ordinalIn(row))
  override def getLong(row: Int): Long = container(row).getLong(ordinalIn(row))
  override def getFloat(row: Int): Float = container(row).getFloat(ordinalIn(row))
  override def getDouble(row: Int): Double = container(row).getDouble(ordinalIn(row))
  override def getUTF8String(row: Int): UTF8String = container(row).getUTF8String(ordinalIn(row))
  override def getBinary(row: Int): Array[Byte] = container(row).getBinary(ordinalIn(row))

  override def getDecimal(row: Int, precision: Int, scale: Int): Decimal =
    container(row).getDecimal(ordinalIn(row), precision, scale)
}
