package dev.bellows.vector

import scala.util.control.NonFatal

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch

/** Turns rows into batches that a [[NativeIterator]] takes without a copy. */
final class RowsToBatches private (
    rows: Iterator[InternalRow],
    types: Seq[DataType],
    context: TaskContext)
    extends BatchIterator(types, context) {
  private[this] val writer = new BatchWriter(types)
  private[this] var exhausted = false

  /** Spark reads no row that a limit does not need, so an error waits for the rows before it. */
  private[this] var postponed: Throwable = _

  private[bellows] override def fill(batch: ArrowBatch): Boolean = {
    if (postponed != null) throw postponed
    if (exhausted) return false
    writer.start(batch)
    try {
      while (!exhausted && !writer.isFull && !isCompleting) {
        if (rows.hasNext) writer.append(rows.next()) else exhausted = true
      }
    } catch {
      case NonFatal(thrown) if writer.rows > 0 => postponed = thrown
    }
    writer.finish()
    writer.rows > 0
  }

  private[bellows] override def finish(): Unit = ()
}

object RowsToBatches {
  def apply(
      rows: Iterator[InternalRow],
      types: Seq[DataType],
      context: TaskContext): Iterator[ColumnarBatch] = new RowsToBatches(rows, types, context)
}
