package dev.bellows.vector

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{BoundReference, InterpretedUnsafeProjection}
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter
import org.apache.spark.sql.types._

/** The values that the library holds as the bytes that they are in an `UnsafeRow`. */
private[bellows] object UnsafeEncoding {

  /** The type whose values Catalyst holds for this one. */
  def sqlType(dataType: DataType): DataType = dataType match {
    case userDefined: UserDefinedType[_] => sqlType(userDefined.sqlType)
    case _ => dataType
  }

  def appliesTo(dataType: DataType): Boolean = sqlType(dataType) match {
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
