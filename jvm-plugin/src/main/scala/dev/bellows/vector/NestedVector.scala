package dev.bellows.vector

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters
import org.apache.spark.sql.catalyst.util.{ArrayData, MapData}
import org.apache.spark.sql.types._
import org.apache.spark.sql.vectorized.{ColumnarArray, ColumnarMap, ColumnVector}
import org.apache.spark.unsafe.types.{CalendarInterval, UTF8String}

/**
 * Shows whole values as the child columns that Spark expects of a nested one. It is slow, and only
 * for readers of batches: where rows are wanted, the library writes them.
 */
abstract class NestedVector(columnType: DataType) extends ColumnVector(columnType) {

  /** Catalyst's value of a row that is not null. */
  protected def value(row: Int): AnyRef

  protected def rows: Int

  /** The memory belongs to the iterator that yielded the batch. */
  override def close(): Unit = ()

  override def hasNull: Boolean = (0 until rows).exists(isNullAt)
  override def numNulls: Int = (0 until rows).count(isNullAt)

  private def elements(array: ArrayData, element: DataType) =
    new SlotVector(element, () => array.numElements(), _ => array, identity)

  override def getArray(row: Int): ColumnarArray = if (isNullAt(row)) null
  else {
    val array = value(row).asInstanceOf[ArrayData]
    val element = dataType.asInstanceOf[ArrayType].elementType
    new ColumnarArray(elements(array, element), 0, array.numElements())
  }

  override def getMap(row: Int): ColumnarMap = if (isNullAt(row)) null
  else {
    val (map, types) = (value(row).asInstanceOf[MapData], dataType.asInstanceOf[MapType])
    val keys = elements(map.keyArray(), types.keyType)
    new ColumnarMap(keys, elements(map.valueArray(), types.valueType), 0, map.numElements())
  }

  private def fields(row: Int): InternalRow = if (isNullAt(row)) null
  else {
    value(row) match {
      case variant: Shim.VariantVal => InternalRow(variant.getValue, variant.getMetadata)
      case span: CalendarInterval => InternalRow(span.months, span.days, span.microseconds)
      case struct => struct.asInstanceOf[InternalRow]
    }
  }

  override def getChild(ordinal: Int): ColumnVector = {
    val field = dataType match {
      case struct: StructType => struct(ordinal).dataType
      case CalendarIntervalType => if (ordinal < 2) IntegerType else LongType
      case _ => BinaryType
    }
    new SlotVector(field, () => rows, fields, _ => ordinal)
  }
}

/** A column whose row is the `slot` of what `holder` gives, or null if that gives null. */
private final class SlotVector(
    columnType: DataType,
    count: () => Int,
    holder: Int => SpecializedGetters,
    slot: Int => Int)
    extends NestedVector(columnType) {
  override protected def value(row: Int): AnyRef = holder(row).get(slot(row), dataType)
  override protected def rows: Int = count()

  override def isNullAt(row: Int): Boolean = Option(holder(row)).forall(_.isNullAt(slot(row)))
  override def getBoolean(row: Int): Boolean = holder(row).getBoolean(slot(row))
  override def getByte(row: Int): Byte = holder(row).getByte(slot(row))
  override def getShort(row: Int): Short = holder(row).getShort(slot(row))
  override def getInt(row: Int): Int = holder(row).getInt(slot(row))
  override def getLong(row: Int): Long = holder(row).getLong(slot(row))
  override def getFloat(row: Int): Float = holder(row).getFloat(slot(row))
  override def getDouble(row: Int): Double = holder(row).getDouble(slot(row))
  override def getUTF8String(row: Int): UTF8String = holder(row).getUTF8String(slot(row))
  override def getBinary(row: Int): Array[Byte] = holder(row).getBinary(slot(row))

  override def getDecimal(row: Int, precision: Int, scale: Int): Decimal =
    holder(row).getDecimal(slot(row), precision, scale)
}
