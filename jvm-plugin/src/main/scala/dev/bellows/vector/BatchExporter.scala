package dev.bellows.vector

import org.apache.spark.sql.vectorized.ColumnarBatch

/** Offers batches to the library: its own as they are, and any other kind as copies. */
private[bellows] final class BatchExporter(batches: Iterator[ColumnarBatch]) {
  private[this] var writer: BatchWriter = _
  private[this] var copy: ArrowBatch = _

  /** The batch being copied, of which `copied` rows are done. */
  private[this] var foreign: ColumnarBatch = _
  private[this] var copied = 0

  /** A batch with at least one row, or null at the end. */
  def next(): ArrowBatch = {
    while (foreign == null && batches.hasNext) {
      batches.next() match {
        case empty if empty.numRows == 0 => empty.closeIfFreeable()
        case own: ArrowBatch => return own
        case other =>
          foreign = other
          copied = 0
      }
    }
    if (foreign == null) null else copySome()
  }

  def close(): Unit = if (copy != null) {
    copy.free()
    copy = null
  }

  private def copySome(): ArrowBatch = {
    if (copy == null) {
      val types = (0 until foreign.numCols).map(foreign.column(_).dataType)
      writer = new BatchWriter(types)
      copy = new ArrowBatch(types)
    }
    writer.start(copy)
    writer.copy(foreign, copied)
    writer.finish()
    copied += writer.rows
    if (copied == foreign.numRows) {
      // As ColumnarToRow does with a batch that it has read.
      foreign.closeIfFreeable()
      foreign = null
    }
    copy
  }
}
