package dev.bellows.runtime

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeReference, UnsafeRow}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{BinaryType, DataType}
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.proto
import dev.bellows.serde.{OperatorRef, PlanBuilder}

/** Plans that only change the form of one input, and so need nothing of a stage. */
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

  /** By an operator that yields one binary column. */
  def toBytes(input: Seq[Attribute], conf: SQLConf)(
      kind: proto.Operator.Builder => Any): Conversion =
    apply(conf)(writer => asBytes(writer.input(input), writer)(kind))

  def asBytes(child: OperatorRef, writer: PlanBuilder)(
      kind: proto.Operator.Builder => Any): OperatorRef =
    writer.add(Seq(child), Seq(AttributeReference("bytes", BinaryType)()))((to, _) => kind(to))

  def unsafeRows(operator: proto.Operator.Builder): Any =
    operator.setUnsafeRows(proto.UnsafeRows.getDefaultInstance)

  /** The rows that [[unsafeRows]] has written, in place. */
  def pointAt(batches: Iterator[ColumnarBatch], fields: Int): Iterator[InternalRow] = {
    val row = new UnsafeRow(fields)
    for (batch <- batches; index <- Iterator.range(0, batch.numRows)) yield {
      val bytes = batch.column(0).getUTF8String(index)
      row.pointTo(bytes.getBaseObject, bytes.getBaseOffset, bytes.numBytes)
      row
    }
  }
}
