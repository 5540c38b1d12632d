package dev.bellows.runtime

import java.nio.{ByteBuffer, ByteOrder}

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.ByteArrays
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, GenericInternalRow, UnsafeProjection}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{BinaryType, DataType}
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.vector.RowsToBatches

/**
 * Handles column blocks in the JVM. A column block is a batch of rows that the native library has
 * encoded for a shuffle, a broadcast or a cache. Each block is wrapped in a "record", a row with
 * one binary field, so that Spark's row-based readers can carry it.
 */
private[bellows] object ColumnBlocks {
  def record(block: Array[Byte]): InternalRow = new GenericInternalRow(Array[Any](block))

  /** Reads the row count, which is the low 20 bits of a block's header. */
  def rowCount(block: Array[Byte]): Int =
    ByteBuffer.wrap(block).order(ByteOrder.LITTLE_ENDIAN).getInt & 0xfffff

  def asBatches(records: Iterator[InternalRow], context: TaskContext): Iterator[ColumnarBatch] =
    RowsToBatches(records, Seq(BinaryType), context)

  /** Reads the (partition id, block) pairs that a native `Partition` operator outputs. */
  def partitionedBlocks(batches: Iterator[ColumnarBatch]): Iterator[(Int, Array[Byte])] =
    batches.flatMap { batch =>
      Iterator
        .range(0, batch.numRows)
        .map(row => (batch.column(0).getInt(row), batch.column(1).getBinary(row)))
    }

  /** Collects the blocks of a broadcast on the driver. */
  def collect(partitioned: RDD[ColumnarBatch]): ByteArrays.Packed =
    ByteArrays.pack(
      partitioned.context
        .runJob(partitioned, new PackBlocks)
        .iterator
        .flatMap(ByteArrays.unpack))

  /**
   * This is a class and not a closure, because Spark's closure cleaner would read the bytecode of
   * the enclosing class before every job.
   */
  private final class PackBlocks
      extends ((TaskContext, Iterator[ColumnarBatch]) => ByteArrays.Packed)
      with Serializable {
    override def apply(task: TaskContext, batches: Iterator[ColumnarBatch]): ByteArrays.Packed =
      ByteArrays.pack(partitionedBlocks(batches).map(_._2))
  }

  /** Turns the result of [[collect]] into records. */
  def records(blocks: ByteArrays.Packed): Iterator[InternalRow] =
    ByteArrays.unpack(blocks).map(record)

  /** Copies batches into `UnsafeRow`s, which stay valid after their batch is released. */
  def copyToRows(
      types: Array[DataType],
      batches: Iterator[ColumnarBatch]): Iterator[InternalRow] = {
    val toUnsafe = UnsafeProjection.create(types)
    batches.flatMap(batch =>
      Iterator.range(0, batch.numRows).map(row => toUnsafe(batch.getRow(row)).copy()))
  }

  /** Returns a function that decodes a task's records back into batches. */
  def decoder(
      output: Seq[Attribute],
      conf: SQLConf): Iterator[InternalRow] => Iterator[ColumnarBatch] = {
    val decode = BatchConversions(conf)(_.decodedInput(output))
    records => decode(asBatches(records, TaskContext.get()))
  }
}
