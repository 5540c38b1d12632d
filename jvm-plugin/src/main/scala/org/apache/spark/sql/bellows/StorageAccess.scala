package org.apache.spark.sql.bellows

import java.util.UUID

import org.apache.spark.SparkEnv
import org.apache.spark.memory.MemoryMode
import org.apache.spark.storage.TempLocalBlockId

/**
 * Exposes Spark's `private[spark]` memory manager, to reserve storage memory. It uses the same
 * pool, on-heap or off-heap, as Spark's operators do.
 */
final class StorageAccess(env: SparkEnv) {
  private[this] val manager = env.memoryManager
  private[this] val mode = manager.tungstenMemoryMode
  private[this] val block = TempLocalBlockId(UUID.randomUUID())

  def isOffHeap: Boolean = mode == MemoryMode.OFF_HEAP

  /** The total size of the pool, which execution and storage share. */
  def poolBytes: Long =
    if (isOffHeap)
      manager.synchronized(manager.maxOffHeapStorageMemory + manager.offHeapExecutionMemoryUsed)
    else heapPoolBytes

  def heapPoolBytes: Long =
    manager.synchronized(manager.maxOnHeapStorageMemory + manager.onHeapExecutionMemoryUsed)

  /** The part of the on-heap pool that neither tasks nor cached blocks are using. */
  def unusedHeapBytes: Long =
    manager.synchronized(manager.maxOnHeapStorageMemory - manager.onHeapStorageMemoryUsed)

  def acquire(bytes: Long): Boolean = manager.acquireStorageMemory(block, bytes, mode)

  /** Spark releases all storage memory when it stops, and logs a warning for any later release. */
  def release(bytes: Long): Unit = if (!env.isStopped) manager.releaseStorageMemory(bytes, mode)
}
