package dev.bellows.vector

import java.lang.ref.Cleaner

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch

/**
 * An iterator of batches in native memory, which frees that memory however the task ends. As with
 * Spark's own readers, a batch is valid until the next call to `hasNext`.
 *
 * A script transform (`SELECT TRANSFORM`) reads its input on a separate thread, possibly while the
 * task is completing. So `close` waits for a running `hasNext`, and postpones freeing a batch that
 * another thread may still be reading.
 */
abstract class BatchIterator private[bellows] (types: Seq[DataType], context: TaskContext)
    extends Iterator[ColumnarBatch] {
  private[this] var batch: ArrowBatch = _

  /** The thread that fetched the current batch. */
  private[this] var readerThread: Thread = _

  /** Frees the batch, if `close` could not because `readerThread` might still be using it. */
  private[this] var postponedFree: Cleaner.Cleanable = _
  private[this] var failure: Throwable = _
  private[this] var hasUnreadBatch = false
  private[this] var closed = false
  @volatile private[this] var completing = false

  context.addTaskCompletionListener[Unit] { _ =>
    completing = true
    close()
  }

  /** Writes the next batch into the struct of `batch`. Returns false if there are no more. */
  private[bellows] def fill(batch: ArrowBatch): Boolean

  /** Frees the resources that `fill` acquired. Called once, and only if `fill` has been called. */
  private[bellows] def finish(): Unit

  /** Whether the task is completing. If so, it is waiting for any running `fill` to return. */
  private[bellows] final def isCompleting: Boolean = completing

  final override def hasNext: Boolean = synchronized {
    if (failure != null) throw failure
    if (!hasUnreadBatch && postponedFree != null) postponedFree.clean()
    if (!hasUnreadBatch && !closed) {
      try advance()
      catch {
        case thrown: Throwable =>
          failure = thrown
          try close()
          catch {
            case closeFailure: Throwable if closeFailure ne thrown =>
              thrown.addSuppressed(closeFailure)
          }
          throw thrown
      }
    }
    hasUnreadBatch
  }

  final override def next(): ColumnarBatch = synchronized {
    if (!hasNext) throw new NoSuchElementException("no batch is left")
    hasUnreadBatch = false
    batch
  }

  private def advance(): Unit = {
    readerThread = Thread.currentThread
    if (batch == null) batch = new ArrowBatch(types)
    if (fill(batch)) {
      batch.bind()
      hasUnreadBatch = true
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
        if ((readerThread ne Thread.currentThread) && readerThread.isAlive) {
          postponedFree = batch.freeLater()
        } else {
          hasUnreadBatch = false
          batch.free()
        }
      }
    }
  }
}
