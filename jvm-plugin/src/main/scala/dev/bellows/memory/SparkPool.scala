package dev.bellows.memory

import java.util.concurrent.atomic.AtomicLong

import org.apache.spark.TaskContext
import org.apache.spark.memory.{MemoryConsumer, TaskMemoryManager}
import org.apache.spark.sql.bellows.{StorageAccess, TaskAccess}

/**
 * Spark's off-heap pool if that is on, and otherwise the memory that Spark's own operators would
 * have used. Spark shares it among tasks.
 */
private[memory] final class SparkPool(storage: StorageAccess) {

  /** Tasks cannot evict this as they do cached blocks, so it must leave them their half. */
  val shared: Budget = new Budget {
    private[this] val used = new AtomicLong

    override def acquire(bytes: Long): Boolean = {
      val granted = used.addAndGet(bytes) <= storage.poolBytes / 2 && storage.acquire(bytes)
      if (!granted) used.addAndGet(-bytes)
      granted
    }

    override def release(bytes: Long): Unit = {
      storage.release(bytes)
      used.addAndGet(-bytes)
    }
  }

  def open(context: TaskContext, spill: () => Boolean): Budget =
    new Consumer(TaskAccess.memoryManager(context), spill)
}

private final class Consumer(manager: TaskMemoryManager, spillOne: () => Boolean)
    extends MemoryConsumer(manager, manager.pageSizeBytes, manager.getTungstenMemoryMode)
    with Budget {

  /** What the library holds beyond what Spark counts. */
  private[this] var uncounted = 0L

  override def acquire(bytes: Long): Boolean = {
    val offered = acquireMemory(bytes)
    if (offered < bytes) freeMemory(offered)
    offered == bytes
  }

  override def release(bytes: Long): Unit = synchronized {
    val forgiven = uncounted.min(bytes)
    uncounted -= forgiven
    freeMemory(bytes - forgiven)
  }

  /** The library chooses among its own operators when it is the one that is refused. */
  override def spill(size: Long, trigger: MemoryConsumer): Long = {
    val before = getUsed
    if (trigger ne this) while (before - getUsed < size && spillOne()) {}
    if (getUsed == before && wouldFail(trigger)) stopCounting(size)
    (before - getUsed).max(0L)
  }

  /** Spark's operators fail without one page, and a join's table cannot be spilled once it is built. */
  private def wouldFail(trigger: MemoryConsumer) =
    !trigger.isInstanceOf[Consumer] && !trigger
      .isInstanceOf[HeapBuffers] && trigger.getUsed < manager.pageSizeBytes

  private def stopCounting(size: Long): Unit = synchronized {
    val bytes = size.min(getUsed)
    uncounted += bytes
    freeMemory(bytes)
  }

}
