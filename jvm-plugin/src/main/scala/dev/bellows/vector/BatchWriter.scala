package dev.bellows.vector

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.jni.Native

/**
 * Copies Spark's rows or column vectors into an [[ArrowBatch]] of bounded size. The batch's
 * `ArrowArray` struct owns the native memory.
 */
private[bellows] final class BatchWriter(types: Seq[DataType]) {
  import BatchWriter._

  private[this] val columns =
    Array.tabulate(types.length)(ordinal => new ColumnWriter(types(ordinal), ordinal))
  private[this] val (viewOrdinals, fixedOrdinals) =
    columns.indices.toArray.partition(columns(_).layout == Layout.View)

  /** The maximum number of rows in a batch, which is lower for wide rows. */
  private[this] val capacity = {
    val rowBits = columns.map(column => Layout.bitWidth(column.layout).toLong).sum
    (8 * MaxBytes / rowBits.max(1L)).min(MaxRows.toLong).max(1L).toInt
  }
  private[this] var array = 0L
  private[this] var rowCount = 0
  private[this] var stringBytes = 0L

  def rows: Int = rowCount

  def isFull: Boolean = rowCount == capacity || stringBytes >= MaxBytes

  /** Releases the previous contents of `batch`, and starts filling it again. */
  def start(batch: ArrowBatch): Unit = {
    array = batch.address
    Native.resetArray(array)
    columns.foreach(_.start(array, capacity))
    rowCount = 0
    stringBytes = 0L
  }

  def append(row: InternalRow): Unit = {
    var ordinal = 0
    while (ordinal < columns.length) {
      stringBytes += columns(ordinal).write(rowCount, row)
      ordinal += 1
    }
    rowCount += 1
  }

  /** Fills a newly started batch with as many rows of `source` as fit, beginning at row `from`. */
  def copy(source: ColumnarBatch, from: Int): Unit = {
    val available = source.numRows - from
    if (viewOrdinals.isEmpty) rowCount = available.min(capacity)
    // Variable-width columns are copied first, row by row, because their sizes decide how many rows
    // fit.
    while (rowCount < available && !isFull) {
      val row = source.getRow(from + rowCount)
      var index = 0
      while (index < viewOrdinals.length) {
        stringBytes += columns(viewOrdinals(index)).write(rowCount, row)
        index += 1
      }
      rowCount += 1
    }
    fixedOrdinals.foreach(ordinal => columns(ordinal).copy(source.column(ordinal), from, rowCount))
  }

  def finish(): Unit =
    // A batch is a struct array, whose only buffer is a validity bitmap. Address 0 means no nulls.
    ArrowArray.populate(array, array, rowCount, Array(0L), columns.map(_.finish(rowCount)))
}

private object BatchWriter {

  /** The same batch size as in the native library. */
  private final val MaxRows = 4096

  /**
   * Limits a batch's fixed-width data and, separately, its variable-width data. The last row may
   * take the variable-width data over the limit.
   */
  private final val MaxBytes = 4L << 20
}
