package dev.bellows.boundary

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{BoundReference, InterpretedUnsafeProjection}
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter
import org.apache.spark.sql.types._

/** The values that the library holds as the bytes that they are in an `UnsafeRow`. */
private[bellows] object Packed {

  /** The type whose values Catalyst holds for this one. */
  def stored(dataType: DataType): DataType = dataType match {
    case userDefined: UserDefinedType[_] => stored(userDefined.sqlType)
    case _ => dataType
  }

  def is(dataType: DataType): Boolean = stored(dataType) match {
    case _: StructType | _: ArrayType | _: MapType | _: Shim.VariantType | CalendarIntervalType =>
      true
    case _ => false
  }

  def read(bytes: Array[Byte], dataType: DataType): AnyRef = {
    val writer = new UnsafeRowWriter(1, bytes.length + 8)
    writer.resetRowWriter()
    writer.write(0, bytes)
    writer.getRow.get(0, dataType)
  }

  def write(value: Any, dataType: DataType): Array[Byte] = InterpretedUnsafeProjection
    .createProjection(Seq(BoundReference(0, dataType, nullable = true)))(InternalRow(value))
    .getBinary(0)
}
