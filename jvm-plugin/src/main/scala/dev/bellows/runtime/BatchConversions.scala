package dev.bellows.runtime

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeReference, UnsafeRow}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{BinaryType, DataType}
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.proto
import dev.bellows.serde.{OperatorRef, PlanBuilder}

/**
 * Builds small native plans that only convert one input to another format, such as column blocks or
 * `UnsafeRow`s. They have no expressions, scans or metrics, so they need no [[NativeStage]].
 */
private[bellows] object BatchConversions {
  final class Conversion private[BatchConversions] (plan: Array[Byte], types: Seq[DataType])
      extends Serializable {
    def apply(batches: Iterator[ColumnarBatch]): Iterator[ColumnarBatch] =
      new NativeIterator(
        plan,
        Array.emptyByteArray,
        types,
        TaskHost(_ => batches),
        TaskContext.get())
  }

  def apply(conf: SQLConf)(write: PlanBuilder => OperatorRef): Conversion = {
    val writer = new PlanBuilder(conf, subqueriesHaveRun = false)
    val types = write(writer).output.map(_.dataType).toList
    new Conversion(writer.bytes, types)
  }

  /** A conversion by one operator that outputs a single binary column. `setKind` defines it. */
  def toBytes(input: Seq[Attribute], conf: SQLConf)(
      setKind: proto.Operator.Builder => Any): Conversion =
    apply(conf)(writer => addBytesOperator(writer.input(input), writer)(setKind))

  /** Adds an operator that outputs a single binary column to an existing plan. */
  def addBytesOperator(child: OperatorRef, writer: PlanBuilder)(
      setKind: proto.Operator.Builder => Any): OperatorRef =
    writer.add(Seq(child), Seq(AttributeReference("bytes", BinaryType)()))((operator, _) =>
      setKind(operator))

  /** Defines the operator that encodes each row as an `UnsafeRow`. */
  def unsafeRows(operator: proto.Operator.Builder): Any =
    operator.setUnsafeRows(proto.UnsafeRows.getDefaultInstance)

  /** Reads the output of [[unsafeRows]] in place. The iterator reuses one row object. */
  def readUnsafeRows(batches: Iterator[ColumnarBatch], numFields: Int): Iterator[InternalRow] = {
    val row = new UnsafeRow(numFields)
    for (batch <- batches; index <- Iterator.range(0, batch.numRows)) yield {
      val bytes = batch.column(0).getUTF8String(index)
      row.pointTo(bytes.getBaseObject, bytes.getBaseOffset, bytes.numBytes)
      row
    }
  }
}
