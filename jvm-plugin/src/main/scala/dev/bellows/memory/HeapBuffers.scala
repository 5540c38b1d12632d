package dev.bellows.memory

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.memory.{MemoryConsumer, MemoryMode, TaskMemoryManager}
import org.apache.spark.sql.bellows.{StorageAccess, TaskAccess}

/** Reserves on-heap execution memory for optional buffers, such as prefetched file data. */
private[bellows] final class HeapBuffers private (manager: TaskMemoryManager, maxBytes: Long)
    extends MemoryConsumer(manager, manager.pageSizeBytes, MemoryMode.ON_HEAP) {

  /** Replaces the current reservation with one of up to `bytes`, and returns the size granted. */
  def resize(bytes: Long): Long = {
    freeMemory(getUsed)
    if (bytes > 0) acquireMemory(bytes.min(maxBytes)) else 0L
  }

  override def spill(size: Long, trigger: MemoryConsumer): Long = 0L
}

private[bellows] object HeapBuffers {

  /** The buffers may use at most a quarter of one task slot's share of the on-heap pool. */
  def apply(context: TaskContext): HeapBuffers = {
    val env = SparkEnv.get
    val maxBytes = new StorageAccess(env).heapPoolBytes / (4 * ExecutorSize.taskSlots(env.conf))
    new HeapBuffers(TaskAccess.memoryManager(context), maxBytes)
  }
}
