package dev.bellows.runtime

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.DataType

import dev.bellows.jni.Native
import dev.bellows.vector.{ArrowBatch, BatchIterator}

/**
 * Runs a serialised `Plan` and `Task`, with one JNI call for each batch. The native execution opens
 * when the first batch is requested. It closes after the last batch, on a failure, or when the task
 * completes.
 */
private[runtime] final class NativeIterator(
    plan: Array[Byte],
    task: Array[Byte],
    output: Seq[DataType],
    host: TaskHost,
    context: TaskContext)
    extends BatchIterator(output, context) {
  private[this] var callbacks: Callbacks = _

  /**
   * The execution's handle, or 0 if it is not open. Another thread may request a spill while a
   * batch is being computed under the iterator's lock, so the handle is set under `spillLock`
   * instead.
   */
  private[this] var execution = 0L
  private[this] val spillLock = new Object

  private def spill(): Boolean = spillLock.synchronized(execution != 0 && Native.spill(execution))

  private[bellows] override def fill(batch: ArrowBatch): Boolean = {
    if (callbacks == null) {
      callbacks = new Callbacks(host, context, () => isCompleting, () => spill())
      val opened = Native.open(plan, task, batch.layouts, callbacks)
      spillLock.synchronized { execution = opened }
    }
    val filled = Native.next(execution, batch.address)
    callbacks.checkFatal()
    filled
  }

  private[bellows] override def finish(): Unit =
    try {
      val closing = execution
      spillLock.synchronized { execution = 0L }
      if (closing != 0) {
        try host.reportMetrics(Native.metrics(closing))
        finally Native.close(closing)
      }
    } finally if (callbacks != null) callbacks.close()
}
