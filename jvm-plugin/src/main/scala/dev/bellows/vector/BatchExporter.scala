package dev.bellows.vector

import org.apache.spark.sql.vectorized.ColumnarBatch

/**
 * Hands batches to the native library. An [[ArrowBatch]] passes through without a copy. Any other
 * batch, such as one from Spark's vectorised reader, is copied into native memory.
 */
private[bellows] final class BatchExporter(batches: Iterator[ColumnarBatch]) {
  private[this] var writer: BatchWriter = _
  private[this] var target: ArrowBatch = _

  /** The non-native batch being copied, and how many of its rows have been copied so far. */
  private[this] var source: ColumnarBatch = _
  private[this] var copiedRows = 0

  /** Returns the next non-empty batch, or null at the end of the input. */
  def next(): ArrowBatch = {
    while (source == null && batches.hasNext) {
      batches.next() match {
        case empty if empty.numRows == 0 => empty.closeIfFreeable()
        case native: ArrowBatch => return native
        case other =>
          source = other
          copiedRows = 0
      }
    }
    if (source == null) null else copyNextRows()
  }

  def close(): Unit = if (target != null) {
    target.free()
    target = null
  }

  private def copyNextRows(): ArrowBatch = {
    if (target == null) {
      val types = (0 until source.numCols).map(source.column(_).dataType)
      writer = new BatchWriter(types)
      target = new ArrowBatch(types)
    }
    writer.start(target)
    writer.copy(source, copiedRows)
    writer.finish()
    copiedRows += writer.rows
    if (copiedRows == source.numRows) {
      // Spark's `ColumnarToRowExec` also closes each batch once it has read it.
      source.closeIfFreeable()
      source = null
    }
    target
  }
}
