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
 * Sends all but a batch's first column to Python, in batches of Spark's size. The first has blocks,
 * which wait in a queue that can spill, as Spark sends as far ahead as the socket takes. Each task
 * deserialises one copy, which both ends share.
 */
final class ArrowExchange(arguments: StructType, @transient private val conf: SQLConf)
    extends Serializable {
  private val (zone, isLarge) = (conf.sessionLocalTimeZone, conf.arrowUseLargeVarTypes)
  private val maxRows = Some(conf.arrowMaxRecordsPerBatch).filter(_ > 0).getOrElse(Int.MaxValue)
  private val maxBytes = conf.arrowMaxBytesPerBatch

  @transient private var current: Sender = _

  def send(batches: Iterator[ColumnarBatch], context: TaskContext): Iterator[ColumnarBatch] = {
    current = new Sender(batches, context)
    current
  }

  /** The blocks, and the last `count` columns of each answer. */
  def receive(answers: Iterator[ColumnarBatch], count: Int): Iterator[ColumnarBatch] = {
    val sender = current
    answers.map { answer =>
      val results = (answer.numCols - count until answer.numCols).map(answer.column)
      new ColumnarBatch((sender.blocksOfNext() +: results).toArray, answer.numRows) {
        // The results are those of Spark's reader, which fills them again.
        override def closeIfFreeable(): Unit = ()
      }
    }
  }

  private final class Sender(batches: Iterator[ColumnarBatch], context: TaskContext)
      extends Iterator[ColumnarBatch] {
    private[this] val schema = ArrowUtils.toArrowSchema(arguments, zone, isLarge)
    private[this] val allocator =
      ArrowUtils.rootAllocator.newChildAllocator("bellows", 0, Long.MaxValue)
    private[this] val asRow = UnsafeProjection.create(Array[DataType](BinaryType))
    private[this] val blocks =
      HybridRowQueue(context.taskMemoryManager(), new File(Utils.getLocalDir(SparkEnv.get.conf)), 1)

    /** Each batch that has no answer yet, and the rows at which its blocks begin. */
    private[this] val sent = mutable.Queue.empty[(VectorSchemaRoot, mutable.BitSet)]
    private[this] var isClosed = false

    /** The batch being sent, without its blocks, and its next row. */
    private[this] var source = new ColumnarBatch(Array.empty, 0)
    private[this] var sourceBlocks: ColumnVector = _
    private[this] var row = 0

    context.addTaskCompletionListener[Unit] { _ =>
      sent.synchronized {
        isClosed = true
        sent.foreach(_._1.close())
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
      val (root, starts) = (VectorSchemaRoot.create(schema, allocator), mutable.BitSet.empty)
      val writer = whileOpen {
        sent += ((root, starts))
        ArrowWriter.create(root)
      }
      var rows = 0
      while (rows < maxRows && (rows == 0 || writer.sizeInBytes() < maxBytes) && hasNext)
        whileOpen {
          val end = row + (source.numRows - row).min(maxRows - rows)
          while (row < end) {
            if (!sourceBlocks.isNullAt(row)) {
              blocks.add(asRow(InternalRow(sourceBlocks.getBinary(row))): UnsafeRow)
              starts += rows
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

    /** Spark may send from a thread of its own, even while the task completes. */
    private def whileOpen[T](work: => T): T = sent.synchronized {
      if (isClosed) throw new InterruptedException("the task has completed")
      work
    }

    /** A column that must be read once, in order. */
    def blocksOfNext(): ColumnVector = {
      val (root, starts) = sent.synchronized(sent.dequeue())
      root.close()
      new ConstantColumnVector(0, BinaryType) {
        override def isNullAt(row: Int): Boolean = !starts.contains(row)
        override def getBinary(row: Int): Array[Byte] = blocks.remove().getBinary(0)
      }
    }
  }
}

object ArrowExchange {
  def isOneForOne(evalType: Int, conf: SQLConf): Boolean =
    Seq(SQL_ARROW_BATCHED_UDF, SQL_SCALAR_PANDAS_UDF, SQL_SCALAR_ARROW_UDF).contains(evalType) &&
      conf.arrowMaxRecordsPerOutputBatch <= 0 && conf.arrowMaxBytesPerOutputBatch <= 0
}
