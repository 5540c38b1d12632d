package dev.bellows.exec

import java.io.{ByteArrayInputStream, ByteArrayOutputStream}
import java.nio.{ByteBuffer, ByteOrder}

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, GenericInternalRow, UnsafeProjection}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{BinaryType, DataType}
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.boundary.{NativeIterator, RowsToBatches, SparkCall, TaskHost}
import dev.bellows.plan.DryWriter
import dev.bellows.proto

/** Blocks of encoded rows on the JVM, each a row of one binary field so that Spark's readers carry it. */
private[exec] object Blocks {
  def record(block: Array[Byte]): InternalRow = new GenericInternalRow(Array[Any](block))

  /** A block starts with its number of rows. */
  def rowsIn(block: Array[Byte]): Int = ByteBuffer.wrap(block).order(ByteOrder.LITTLE_ENDIAN).getInt

  def asBatches(records: Iterator[InternalRow], context: TaskContext): Iterator[ColumnarBatch] =
    RowsToBatches(records, Seq(BinaryType), context)

  /** The partitions and blocks that a native `Partition` operator yields. */
  def written(batches: Iterator[ColumnarBatch]): Iterator[(Int, Array[Byte])] = batches.flatMap {
    batch =>
      Iterator
        .range(0, batch.numRows)
        .map(row => (batch.column(0).getInt(row), batch.column(1).getBinary(row)))
  }

  /** A broadcast's blocks are compressed, as Spark's rows are when they count towards its limits. */
  def collect(written: RDD[ColumnarBatch]): Array[Array[Byte]] =
    written.context.runJob(written, new Compress).flatten

  /** Of a closure, Spark would read the bytecode of the enclosing class before every job. */
  private final class Compress
      extends ((TaskContext, Iterator[ColumnarBatch]) => Array[Array[Byte]])
      with Serializable {
    override def apply(task: TaskContext, batches: Iterator[ColumnarBatch]): Array[Array[Byte]] = {
      val codec = ShuffleAccess.codec
      written(batches).map { case (_, block) =>
        val bytes = new ByteArrayOutputStream
        val out = codec.compressedOutputStream(bytes)
        try out.write(block)
        finally out.close()
        bytes.toByteArray
      }.toArray
    }
  }

  def records(compressed: Array[Array[Byte]]): Iterator[InternalRow] = {
    val codec = ShuffleAccess.codec
    compressed.iterator.map { bytes =>
      val in = codec.compressedInputStream(new ByteArrayInputStream(bytes))
      try record(in.readAllBytes())
      finally in.close()
    }
  }

  /** Rows that outlive their batches. */
  def asRows(types: Array[DataType], batches: Iterator[ColumnarBatch]): Iterator[InternalRow] = {
    val toUnsafe = UnsafeProjection.create(types)
    batches.flatMap(batch =>
      Iterator.range(0, batch.numRows).map(row => toUnsafe(batch.getRow(row)).copy()))
  }

  /** Turns a task's records back into batches. */
  final class Decoder private (plan: Array[Byte], types: Seq[DataType]) extends Serializable {
    def apply(records: Iterator[InternalRow]): Iterator[ColumnarBatch] = {
      val context = TaskContext.get()
      val host = new TaskHost {
        override def input(index: Int): Iterator[ColumnarBatch] = asBatches(records, context)
        override def call(operator: Int, expr: Int): (SparkCall, Int) = unused
        override def enterSplit(operator: Int, split: Option[Int]): Unit = unused
        override def readFile(operator: Int, split: Int, offset: Long, into: ByteBuffer): Unit =
          unused
        override def readWithSpark(operator: Int, split: Int): Iterator[ColumnarBatch] = unused
        override def exceptionFor(failure: proto.Failure): Throwable =
          new java.io.IOException(failure.getMessage)
        override def report(metrics: Array[Long]): Unit = ()
        private def unused = throw new IllegalStateException("a decoder only decodes")
      }
      new NativeIterator(plan, Array.emptyByteArray, types, host, context)
    }
  }

  object Decoder {
    def apply(output: Seq[Attribute], conf: SQLConf): Decoder = {
      val writer = new DryWriter(conf)
      writer.decoded(output)
      new Decoder(writer.bytes, output.map(_.dataType).toList)
    }
  }
}
