package dev.bellows.vector

import scala.util.control.NonFatal

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.DataType

/** Hands the rows of any number of iterators to the native library, through one reused batch. */
private[bellows] final class RowExporter(types: Seq[DataType]) {
  private[this] lazy val writer = new BatchWriter(types)
  private[this] var batch: ArrowBatch = _
  private[this] var postponedError: Throwable = _

  /**
   * Returns a batch of the next rows, or null if there are none. If the iterator throws, the batch
   * has the rows before that and then `beforeError`, and the next call throws.
   */
  def next(rows: Iterator[InternalRow], beforeError: => Option[InternalRow]): ArrowBatch = {
    if (postponedError == null) {
      if (batch == null) batch = new ArrowBatch(types)
      writer.start(batch)
      try while (!writer.isFull && rows.hasNext) writer.append(rows.next())
      catch {
        case NonFatal(thrown) =>
          postponedError = thrown
          beforeError.foreach(writer.append)
      }
      writer.finish()
      if (writer.rows > 0) return batch
    }
    val error = postponedError
    postponedError = null
    if (error == null) null else throw error
  }

  def close(): Unit = if (batch != null) {
    batch.free()
    batch = null
  }
}
