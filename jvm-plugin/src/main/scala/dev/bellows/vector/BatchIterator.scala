package dev.bellows.vector

import java.lang.ref.Cleaner

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch

/**
 * Yields batches in the library's memory, and frees that however the task ends. As with Spark's own
 * readers, a batch is valid until the next call to `hasNext`.
 *
 * A script transform pulls from a thread of its own, even while the task completes. So closing
 * waits for a running pull, and leaves alone a batch that another thread may still be reading.
 */
abstract class BatchIterator private[bellows] (types: Seq[DataType], context: TaskContext)
    extends Iterator[ColumnarBatch] {
  private[this] var batch: ArrowBatch = _
  private[this] var reader: Thread = _
  private[this] var stillRead: Cleaner.Cleanable = _
  private[this] var failure: Throwable = _
  private[this] var ready = false
  private[this] var closed = false
  @volatile private[this] var completing = false

  context.addTaskCompletionListener[Unit] { _ =>
    completing = true
    close()
  }

  /** Puts the next batch in the struct of `batch`, or returns false at the end. */
  private[bellows] def fill(batch: ArrowBatch): Boolean

  /** Frees what `fill` has acquired. Called once, and only after a `fill`. */
  private[bellows] def finish(): Unit

  /** Whether the task is waiting for a running `fill` to return. */
  private[bellows] final def isCompleting: Boolean = completing

  final override def hasNext: Boolean = synchronized {
    if (failure != null) throw failure
    if (!ready && stillRead != null) stillRead.clean()
    if (!ready && !closed) {
      try advance()
      catch {
        case thrown: Throwable =>
          failure = thrown
          try close()
          catch { case second: Throwable if second ne thrown => thrown.addSuppressed(second) }
          throw thrown
      }
    }
    ready
  }

  final override def next(): ColumnarBatch = synchronized {
    if (!hasNext) throw new NoSuchElementException("no batch is left")
    ready = false
    batch
  }

  private def advance(): Unit = {
    reader = Thread.currentThread
    if (batch == null) batch = new ArrowBatch(types)
    if (fill(batch)) {
      batch.bind()
      ready = true
    } else {
      close()
    }
  }

  private def close(): Unit = synchronized {
    val started = !closed && batch != null
    closed = true
    if (started) {
      try finish()
      finally {
        if ((reader ne Thread.currentThread) && reader.isAlive) {
          stillRead = batch.freeLater()
        } else {
          ready = false
          batch.free()
        }
      }
    }
  }
}
