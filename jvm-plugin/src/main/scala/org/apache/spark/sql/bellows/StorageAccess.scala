package org.apache.spark.sql.bellows

import java.util.UUID

import org.apache.spark.SparkEnv
import org.apache.spark.memory.MemoryMode
import org.apache.spark.storage.TempLocalBlockId

/** Spark's storage memory, in the pool that its operators use. */
final class StorageAccess(env: SparkEnv) {
  private[this] val manager = env.memoryManager
  private[this] val mode = manager.tungstenMemoryMode
  private[this] val block = TempLocalBlockId(UUID.randomUUID())

  def isOffHeap: Boolean = mode == MemoryMode.OFF_HEAP

  def poolBytes: Long =
    if (isOffHeap)
      manager.synchronized(manager.maxOffHeapStorageMemory + manager.offHeapExecutionMemoryUsed)
    else heapPoolBytes

  def heapPoolBytes: Long =
    manager.synchronized(manager.maxOnHeapStorageMemory + manager.onHeapExecutionMemoryUsed)

  /** The part of the on-heap pool that neither tasks nor cached blocks have. */
  def unusedHeapBytes: Long =
    manager.synchronized(manager.maxOnHeapStorageMemory - manager.onHeapStorageMemoryUsed)

  def acquire(bytes: Long): Boolean = manager.acquireStorageMemory(block, bytes, mode)

  /** Spark empties the pool as it stops, and warns of any later release. */
  def release(bytes: Long): Unit = if (!env.isStopped) manager.releaseStorageMemory(bytes, mode)
}
