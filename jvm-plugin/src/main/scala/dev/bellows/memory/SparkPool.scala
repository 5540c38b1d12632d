package dev.bellows.memory

import java.util.concurrent.atomic.AtomicLong

import org.apache.spark.TaskContext
import org.apache.spark.memory.{MemoryConsumer, TaskMemoryManager}
import org.apache.spark.sql.bellows.{StorageAccess, TaskAccess}

/**
 * Reserves native memory from Spark's memory manager, which divides it among tasks. The memory
 * comes from the off-heap pool if that is enabled, and otherwise from the on-heap pool that Spark's
 * own operators would have used.
 */
private[memory] final class SparkPool(storage: StorageAccess) {

  /**
   * Storage memory for data that outlives a task. Unlike cached blocks, this data cannot be evicted
   * when tasks need memory, so it is limited to half of the pool.
   */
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
    new NativeMemoryConsumer(TaskAccess.memoryManager(context), spill)
}

/**
 * Represents one native execution to Spark's `TaskMemoryManager`.
 *
 * @param spillOne
 *   makes one idle native operator spill, and returns whether one did
 */
private final class NativeMemoryConsumer(manager: TaskMemoryManager, spillOne: () => Boolean)
    extends MemoryConsumer(manager, manager.pageSizeBytes, manager.getTungstenMemoryMode)
    with Budget {

  /** Bytes that the native library still holds, but that `stopCounting` has returned to Spark. */
  private[this] var uncounted = 0L

  override def acquire(bytes: Long): Boolean = {
    val granted = acquireMemory(bytes)
    if (granted < bytes) freeMemory(granted)
    granted == bytes
  }

  override def release(bytes: Long): Unit = synchronized {
    val alreadyFreed = uncounted.min(bytes)
    uncounted -= alreadyFreed
    freeMemory(bytes - alreadyFreed)
  }

  /**
   * Spills native operators on behalf of another consumer. When this consumer is itself the
   * trigger, the request is simply refused, and the native library chooses which operator spills.
   */
  override def spill(size: Long, trigger: MemoryConsumer): Long = {
    val before = getUsed
    if (trigger ne this) while (before - getUsed < size && spillOne()) {}
    if (getUsed == before && needsFirstPage(trigger)) stopCounting(size)
    (before - getUsed).max(0L)
  }

  /**
   * Whether `trigger` is a Spark operator that does not yet have one page, without which it fails.
   * A native join's hash table cannot be spilled once it is built, so such an operator gets its
   * page even if that exceeds the pool.
   */
  private def needsFirstPage(trigger: MemoryConsumer) =
    !trigger.isInstanceOf[NativeMemoryConsumer] && !trigger.isInstanceOf[HeapBuffers] &&
      trigger.getUsed < manager.pageSizeBytes

  private def stopCounting(size: Long): Unit = synchronized {
    val bytes = size.min(getUsed)
    uncounted += bytes
    freeMemory(bytes)
  }
}
