package dev.bellows.vector

import scala.util.control.NonFatal

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch

/** Converts rows into batches in native memory, which the native library reads without a copy. */
final class RowsToBatches private (
    rows: Iterator[InternalRow],
    types: Seq[DataType],
    context: TaskContext)
    extends BatchIterator(types, context) {
  private[this] val writer = new BatchWriter(types)
  private[this] var exhausted = false

  /**
   * An error from the input, which is thrown only after the rows before it have been consumed.
   * Under a limit, Spark might stop before the failing row and never see the error.
   */
  private[this] var postponedError: Throwable = _

  private[bellows] override def fill(batch: ArrowBatch): Boolean = {
    if (postponedError != null) throw postponedError
    if (exhausted) return false
    writer.start(batch)
    try {
      while (!exhausted && !writer.isFull && !isCompleting) {
        if (rows.hasNext) writer.append(rows.next()) else exhausted = true
      }
    } catch {
      case NonFatal(thrown) if writer.rows > 0 => postponedError = thrown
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
