package dev.bellows.memory

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.memory.{MemoryConsumer, MemoryMode, TaskMemoryManager}
import org.apache.spark.sql.bellows.{StorageAccess, TaskAccess}

/** Execution memory for buffers on the heap that a task could do without, such as prefetched data. */
private[bellows] final class HeapBuffers private (manager: TaskMemoryManager, most: Long)
    extends MemoryConsumer(manager, manager.pageSizeBytes, MemoryMode.ON_HEAP) {

  /** Gives back what it has, and takes as much of `bytes` as the task can spare. */
  def resize(bytes: Long): Long = {
    freeMemory(getUsed)
    if (bytes > 0) acquireMemory(bytes.min(most)) else 0L
  }

  override def spill(size: Long, trigger: MemoryConsumer): Long = 0L
}

private[bellows] object HeapBuffers {

  /** They take at most a quarter of a task slot's share of the pool. */
  def apply(context: TaskContext): HeapBuffers = {
    val env = SparkEnv.get
    val most = new StorageAccess(env).heapPoolBytes / (4 * ExecutorSize.slots(env.conf))
    new HeapBuffers(TaskAccess.memoryManager(context), most)
  }
}
