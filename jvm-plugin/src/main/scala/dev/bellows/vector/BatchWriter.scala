package dev.bellows.vector

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.jni.Native

/** Writes batches of bounded size into memory that their `ArrowArray` struct owns. */
private[bellows] final class BatchWriter(types: Seq[DataType]) {
  import BatchWriter._

  private[this] val columns =
    Array.tabulate(types.length)(ordinal => new ColumnWriter(types(ordinal), ordinal))
  private[this] val (viewOrdinals, fixedOrdinals) =
    columns.indices.toArray.partition(columns(_).layout == Layout.View)
  private[this] val capacity = {
    val rowBits = columns.map(column => Layout.bits(column.layout).toLong).sum
    (8 * MaxBytes / rowBits.max(1L)).min(MaxRows.toLong).max(1L).toInt
  }
  private[this] var array = 0L
  private[this] var written = 0
  private[this] var stringBytes = 0L

  def rows: Int = written

  def isFull: Boolean = written == capacity || stringBytes >= MaxBytes

  /** Releases what `batch` holds and begins to fill it again. */
  def start(batch: ArrowBatch): Unit = {
    array = batch.address
    Native.resetArray(array)
    columns.foreach(_.start(array, capacity))
    written = 0
    stringBytes = 0L
  }

  def append(row: InternalRow): Unit = {
    var ordinal = 0
    while (ordinal < columns.length) {
      stringBytes += columns(ordinal).write(written, row)
      ordinal += 1
    }
    written += 1
  }

  /** Fills the batch just started with as many rows of `source` as fit, beginning at `from`. */
  def copy(source: ColumnarBatch, from: Int): Unit = {
    val available = source.numRows - from
    if (viewOrdinals.isEmpty) written = available.min(capacity)
    // Strings go first and by rows, because their sizes decide how many rows fit.
    while (written < available && !isFull) {
      val row = source.getRow(from + written)
      var index = 0
      while (index < viewOrdinals.length) {
        stringBytes += columns(viewOrdinals(index)).write(written, row)
        index += 1
      }
      written += 1
    }
    fixedOrdinals.foreach(ordinal => columns(ordinal).copy(source.column(ordinal), from, written))
  }

  def finish(): Unit =
    ArrowArray.describe(array, array, written, Array(0L), columns.map(_.finish(written)))
}

private object BatchWriter {

  /** The library's own batch size. */
  private final val MaxRows = 4096

  /** The bound on a batch's slots, and again on its strings, which one row may overshoot. */
  private final val MaxBytes = 4L << 20
}
