package dev.bellows.runtime

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.DataType

import dev.bellows.jni.Native
import dev.bellows.vector.{ArrowBatch, BatchIterator}

/**
 * Runs a serialised `Plan` and `Task`, with one native call for each batch. It starts at the first
 * pull, and closes at the last, at a failure, or when the task completes.
 */
private[runtime] final class NativeIterator(
    plan: Array[Byte],
    task: Array[Byte],
    output: Seq[DataType],
    host: TaskHost,
    context: TaskContext)
    extends BatchIterator(output, context) {
  private[this] var callbacks: Callbacks = _

  /** Set under a lock of its own, as another thread may ask for a spill while one pulls. */
  private[this] var execution = 0L
  private[this] val spilling = new Object

  private def spill(): Boolean = spilling.synchronized(execution != 0 && Native.spill(execution))

  private[bellows] override def fill(batch: ArrowBatch): Boolean = {
    if (callbacks == null) {
      callbacks = new Callbacks(host, context, () => isCompleting, () => spill())
      val opened = Native.open(plan, task, batch.layouts, callbacks)
      spilling.synchronized { execution = opened }
    }
    val filled = Native.next(execution, batch.address)
    callbacks.checkFatal()
    filled
  }

  private[bellows] override def finish(): Unit =
    try {
      val closing = execution
      spilling.synchronized { execution = 0L }
      if (closing != 0) {
        try host.reportMetrics(Native.metrics(closing))
        finally Native.close(closing)
      }
    } finally if (callbacks != null) callbacks.close()
}
