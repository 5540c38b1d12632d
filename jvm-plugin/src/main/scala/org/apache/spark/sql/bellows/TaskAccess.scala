package org.apache.spark.sql.bellows

import org.apache.spark.TaskContext
import org.apache.spark.errors.SparkCoreErrors
import org.apache.spark.memory.TaskMemoryManager

/** Exposes the `private[spark]` APIs of a running task that the plugin needs. */
object TaskAccess {
  def memoryManager(context: TaskContext): TaskMemoryManager = context.taskMemoryManager()

  def throwIfKilled(context: TaskContext): Unit = context.killTaskIfInterrupted()

  def outOfMemory(requested: Long, received: Long): OutOfMemoryError =
    SparkCoreErrors.outOfMemoryError(requested, received)
}
