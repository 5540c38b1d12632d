package dev.bellows.runtime

import java.io.{ByteArrayInputStream, ByteArrayOutputStream}
import java.nio.{ByteBuffer, ByteOrder}

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.{ByteArrays, ShuffleAccess}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, GenericInternalRow, UnsafeProjection}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{BinaryType, DataType}
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.vector.RowsToBatches

/** Blocks of encoded rows on the JVM, each a row of one binary field so that Spark's readers carry it. */
private[bellows] object ColumnBlocks {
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
  def collect(written: RDD[ColumnarBatch]): ByteArrays.Packed =
    ByteArrays.pack(
      written.context.runJob(written, new Compress).iterator.flatMap(ByteArrays.unpack))

  /** Of a closure, Spark would read the bytecode of the enclosing class before every job. */
  private final class Compress
      extends ((TaskContext, Iterator[ColumnarBatch]) => ByteArrays.Packed)
      with Serializable {
    override def apply(task: TaskContext, batches: Iterator[ColumnarBatch]): ByteArrays.Packed = {
      val codec = ShuffleAccess.codec
      ByteArrays.pack(written(batches).map { case (_, block) =>
        val bytes = new ByteArrayOutputStream
        val out = codec.compressedOutputStream(bytes)
        try out.write(block)
        finally out.close()
        bytes.toByteArray
      })
    }
  }

  def records(compressed: ByteArrays.Packed): Iterator[InternalRow] = {
    val codec = ShuffleAccess.codec
    ByteArrays.unpack(compressed).map { bytes =>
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
  def decoder(
      output: Seq[Attribute],
      conf: SQLConf): Iterator[InternalRow] => Iterator[ColumnarBatch] = {
    val decode = BatchConversions(conf)(_.decoded(output))
    records => decode(asBatches(records, TaskContext.get()))
  }
}
