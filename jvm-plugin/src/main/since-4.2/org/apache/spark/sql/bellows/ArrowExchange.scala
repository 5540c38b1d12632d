package org.apache.spark.sql.bellows

import java.io.File

import scala.collection.mutable

import org.apache.arrow.vector.VectorSchemaRoot
import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.api.python.PythonEvalType._
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{UnsafeProjection, UnsafeRow}
import org.apache.spark.sql.execution.arrow.ArrowWriter
import org.apache.spark.sql.execution.python.HybridRowQueue
import org.apache.spark.sql.execution.vectorized.ConstantColumnVector
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{BinaryType, DataType, StructType}
import org.apache.spark.sql.util.ArrowUtils
import org.apache.spark.sql.vectorized.{ArrowColumnVector, ColumnarBatch, ColumnVector}
import org.apache.spark.util.Utils

/**
 * Passes batches to Spark's Python UDF operator, and matches the results up with their input.
 *
 * The first input column holds column blocks. The other columns are the UDFs' arguments, which are
 * sent to Python in batches of Spark's configured size. The blocks wait in a queue that can spill,
 * because Spark sends as far ahead as the socket allows.
 *
 * Each task deserialises one copy of this object, which the sending and receiving sides share.
 */
final class ArrowExchange(arguments: StructType, @transient private val conf: SQLConf)
    extends Serializable {
  private val timeZone = conf.sessionLocalTimeZone
  private val usesLargeVarTypes = conf.arrowUseLargeVarTypes
  private val maxRows = Some(conf.arrowMaxRecordsPerBatch).filter(_ > 0).getOrElse(Int.MaxValue)
  private val maxBytes = conf.arrowMaxBytesPerBatch

  @transient private var current: Sender = _

  def send(batches: Iterator[ColumnarBatch], context: TaskContext): Iterator[ColumnarBatch] = {
    current = new Sender(batches, context)
    current
  }

  /** For each batch from Python, returns the queued blocks and its last `resultCount` columns. */
  def receive(outputs: Iterator[ColumnarBatch], resultCount: Int): Iterator[ColumnarBatch] = {
    val sender = current
    outputs.map { output =>
      val results = (output.numCols - resultCount until output.numCols).map(output.column)
      new ColumnarBatch((sender.dequeueBlocks() +: results).toArray, output.numRows) {
        // The result vectors belong to Spark's reader, which reuses them.
        override def closeIfFreeable(): Unit = ()
      }
    }
  }

  private final class Sender(batches: Iterator[ColumnarBatch], context: TaskContext)
      extends Iterator[ColumnarBatch] {
    private[this] val schema = ArrowUtils.toArrowSchema(arguments, timeZone, usesLargeVarTypes)
    private[this] val allocator =
      ArrowUtils.rootAllocator.newChildAllocator("bellows", 0, Long.MaxValue)
    private[this] val toUnsafeRow = UnsafeProjection.create(Array[DataType](BinaryType))
    // The column blocks of the pending batches, each as a row of one binary field.
    private[this] val blocks =
      HybridRowQueue(context.taskMemoryManager(), new File(Utils.getLocalDir(SparkEnv.get.conf)), 1)

    /**
     * The batches that await a result from Python, each with the indexes of the rows whose block
     * column is not null. One block encodes the pass-through columns of many rows.
     */
    private[this] val pending = mutable.Queue.empty[(VectorSchemaRoot, mutable.BitSet)]
    private[this] var isClosed = false

    /** The input batch being sent: its argument columns, its block column and its next row. */
    private[this] var source = new ColumnarBatch(Array.empty, 0)
    private[this] var sourceBlocks: ColumnVector = _
    private[this] var row = 0

    context.addTaskCompletionListener[Unit] { _ =>
      pending.synchronized {
        isClosed = true
        pending.foreach(_._1.close())
      }
      blocks.close()
      allocator.close()
    }

    override def hasNext: Boolean = {
      while (row == source.numRows && batches.hasNext) {
        val batch = batches.next()
        source = new ColumnarBatch((1 until batch.numCols).map(batch.column).toArray, batch.numRows)
        sourceBlocks = batch.column(0)
        row = 0
      }
      row < source.numRows
    }

    override def next(): ColumnarBatch = {
      val (root, rowsWithBlock) = (VectorSchemaRoot.create(schema, allocator), mutable.BitSet.empty)
      val writer = whileOpen {
        pending += ((root, rowsWithBlock))
        ArrowWriter.create(root)
      }
      var rows = 0
      while (rows < maxRows && (rows == 0 || writer.sizeInBytes() < maxBytes) && hasNext)
        whileOpen {
          val end = row + (source.numRows - row).min(maxRows - rows)
          while (row < end) {
            if (!sourceBlocks.isNullAt(row)) {
              blocks.add(toUnsafeRow(InternalRow(sourceBlocks.getBinary(row))): UnsafeRow)
              rowsWithBlock += rows
            }
            writer.write(source.getRow(row))
            row += 1
            rows += 1
          }
        }
      whileOpen(writer.finish())
      val vectors = arguments.indices.map(index => new ArrowColumnVector(root.getVector(index)))
      new ColumnarBatch(vectors.toArray, rows)
    }

    /** Spark may send batches from a separate thread, even while the task is completing. */
    private def whileOpen[T](work: => T): T = pending.synchronized {
      if (isClosed) throw new InterruptedException("the task has completed")
      work
    }

    /**
     * Returns the block column of the oldest pending batch. Reading a block removes it from the
     * queue, so the column must be read exactly once, in order.
     */
    def dequeueBlocks(): ColumnVector = {
      val (root, rowsWithBlock) = pending.synchronized(pending.dequeue())
      root.close()
      new ConstantColumnVector(0, BinaryType) {
        override def isNullAt(row: Int): Boolean = !rowsWithBlock.contains(row)
        override def getBinary(row: Int): Array[Byte] = blocks.remove().getBinary(0)
      }
    }
  }
}

object ArrowExchange {

  /** Whether this kind of UDF returns exactly one batch for each batch that it is sent. */
  def returnsOneBatchPerInput(evalType: Int, conf: SQLConf): Boolean =
    Seq(SQL_ARROW_BATCHED_UDF, SQL_SCALAR_PANDAS_UDF, SQL_SCALAR_ARROW_UDF).contains(evalType) &&
      conf.arrowMaxRecordsPerOutputBatch <= 0 && conf.arrowMaxBytesPerOutputBatch <= 0
}
