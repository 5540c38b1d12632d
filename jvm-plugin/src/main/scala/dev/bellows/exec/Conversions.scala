package dev.bellows.exec

import java.nio.ByteBuffer

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeReference, UnsafeRow}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{BinaryType, DataType}
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.boundary.{NativeIterator, SparkCall, TaskHost}
import dev.bellows.plan.{DryWriter, PlanWriter, Written}
import dev.bellows.proto

/** Plans that only change the form of one input, and so need nothing of a stage. */
private[bellows] object Conversions {
  final class Conversion private[Conversions] (plan: Array[Byte], types: Seq[DataType])
      extends Serializable {
    def apply(batches: Iterator[ColumnarBatch]): Iterator[ColumnarBatch] = {
      val host = new TaskHost {
        override def input(index: Int): Iterator[ColumnarBatch] = batches
        override def call(operator: Int, expr: Int): (SparkCall, Int) = unused
        override def enterSplit(operator: Int, split: Option[Int]): Unit = unused
        override def expectReads(operator: Int, split: Int, ranges: Seq[(Long, Long)]): Unit =
          unused
        override def readFile(operator: Int, split: Int, offset: Long, into: ByteBuffer): Unit =
          unused
        override def readWithSpark(operator: Int, split: Int): Iterator[ColumnarBatch] = unused
        override def exceptionFor(failure: proto.Failure): Throwable =
          new java.io.IOException(failure.getMessage)
        override def report(metrics: Array[Long]): Unit = ()
        private def unused = throw new IllegalStateException("a conversion only converts")
      }
      new NativeIterator(plan, Array.emptyByteArray, types, host, TaskContext.get())
    }
  }

  def apply(conf: SQLConf)(write: PlanWriter => Written): Conversion = {
    val writer = new DryWriter(conf)
    val types = write(writer).output.map(_.dataType).toList
    new Conversion(writer.bytes, types)
  }

  /** By an operator that yields one binary column. */
  def toBytes(input: Seq[Attribute], conf: SQLConf)(
      kind: proto.Operator.Builder => Any): Conversion =
    apply(conf)(writer => asBytes(writer.input(input), writer)(kind))

  def asBytes(child: Written, writer: PlanWriter)(kind: proto.Operator.Builder => Any): Written =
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
