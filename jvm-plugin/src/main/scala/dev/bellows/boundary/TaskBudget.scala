package dev.bellows.boundary

import org.apache.spark.memory.{MemoryConsumer, TaskMemoryManager}

/**
 * Charges the library's reservations to the task: to the off-heap pool if that is on, and otherwise
 * to the execution memory that Spark's own operators would have used.
 */
private[boundary] final class TaskBudget(manager: TaskMemoryManager)
    extends MemoryConsumer(manager, manager.pageSizeBytes, manager.getTungstenMemoryMode) {
  private[this] var offered = 0L

  /** What Spark could give towards the last request. */
  def lastOffer: Long = offered

  /** Takes all of `bytes` or nothing. */
  def acquire(bytes: Long): Boolean = {
    offered = acquireMemory(bytes)
    if (offered < bytes) freeMemory(offered)
    offered == bytes
  }

  /** No native operator can spill on request. */
  override def spill(size: Long, trigger: MemoryConsumer): Long = 0L
}
