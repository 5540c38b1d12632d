package dev.bellows.vector

import java.lang.ref.Cleaner

import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.{ColumnarBatch, ColumnVector}

import dev.bellows.jni.{Native, NativeLibrary}

/**
 * A `ColumnarBatch` over one `ArrowArray` struct, whose children are the columns. The struct is
 * filled again for each batch, and the library takes a batch by moving the struct's contents out.
 */
private[bellows] final class ArrowBatch(types: Seq[DataType])
    extends ColumnarBatch(types.map(new ArrowVector(_)).toArray[ColumnVector]) {
  NativeLibrary.loadInTask()

  /** The library reads these two. */
  val layouts: String = types.map(Layout.of).mkString
  val address: Long = Native.newArray()

  /** Points the columns at what the struct now holds. */
  def bind(): Unit = {
    setNumRows(ArrowArray.get(address, ArrowArray.Length).toInt)
    val children = ArrowArray.get(address, ArrowArray.Children)
    var index = 0
    while (index < numCols) {
      column(index).asInstanceOf[ArrowVector].bind(ArrowArray.pointer(children, index))
      index += 1
    }
  }

  def free(): Unit = Native.freeArray(address)

  /** Frees the struct once nothing refers to this batch, or when the result is cleaned. */
  def freeLater(): Cleaner.Cleanable = ArrowBatch.freeAfter(this, address)
}

private object ArrowBatch {
  private lazy val cleaner = Cleaner.create()

  private def freeAfter(batch: ArrowBatch, address: Long): Cleaner.Cleanable =
    cleaner.register(batch, () => Native.freeArray(address))
}
