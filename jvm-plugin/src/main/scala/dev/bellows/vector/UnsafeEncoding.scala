package dev.bellows.vector

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{BoundReference, InterpretedUnsafeProjection}
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter
import org.apache.spark.sql.types._

/**
 * Encodes structs, arrays, maps, variants and calendar intervals. The native library stores such a
 * value as the bytes that it occupies in an `UnsafeRow`.
 */
private[bellows] object UnsafeEncoding {

  /** Unwraps a user-defined type to the SQL type that Catalyst stores its values as. */
  def sqlType(dataType: DataType): DataType = dataType match {
    case userDefined: UserDefinedType[_] => sqlType(userDefined.sqlType)
    case _ => dataType
  }

  def appliesTo(dataType: DataType): Boolean = sqlType(dataType) match {
    case _: StructType | _: ArrayType | _: MapType | _: Shim.VariantType | CalendarIntervalType =>
      true
    case _ => false
  }

  /** Decodes `bytes` to a Catalyst value. */
  def read(bytes: Array[Byte], dataType: DataType): AnyRef = {
    // Store the bytes as the only field of an `UnsafeRow`, and let Spark read that field as
    // `dataType`. The 8 extra bytes leave room for padding.
    val writer = new UnsafeRowWriter(1, bytes.length + 8)
    writer.resetRowWriter()
    writer.write(0, bytes)
    writer.getRow.get(0, dataType)
  }

  /** Encodes a Catalyst value. */
  def write(value: Any, dataType: DataType): Array[Byte] = InterpretedUnsafeProjection
    .createProjection(Seq(BoundReference(0, dataType, nullable = true)))(InternalRow(value))
    .getBinary(0)
}
