package dev.bellows.vector

import java.lang.ref.Cleaner

import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.{ColumnarBatch, ColumnVector}

import dev.bellows.jni.{Native, NativeLibrary}

/**
 * A `ColumnarBatch` backed by one `ArrowArray` struct, whose children are the columns. The struct
 * is reused for successive batches. The native library takes ownership of a batch by moving the
 * contents out of the struct.
 */
private[bellows] final class ArrowBatch(types: Seq[DataType])
    extends ColumnarBatch(types.map(new ArrowVector(_)).toArray[ColumnVector]) {
  NativeLibrary.loadInTask()

  /** Each column's [[Layout]] letter. The native library reads this by name through JNI. */
  val layouts: String = types.map(Layout.forType).mkString

  /** The address of the struct. The native library reads this by name through JNI. */
  val address: Long = Native.newArray()

  /** Points the column vectors at the struct's current contents. */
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

  /** Frees the struct once this batch is unreachable, or when `clean()` is called on the result. */
  def freeLater(): Cleaner.Cleanable = ArrowBatch.freeWhenUnreachable(this, address)
}

private object ArrowBatch {
  private lazy val cleaner = Cleaner.create()

  /** The cleanup action is created here so that it cannot capture the batch. */
  private def freeWhenUnreachable(batch: ArrowBatch, address: Long): Cleaner.Cleanable =
    cleaner.register(batch, () => Native.freeArray(address))
}
