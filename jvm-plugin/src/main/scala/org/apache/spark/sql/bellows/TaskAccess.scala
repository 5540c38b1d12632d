package org.apache.spark.sql.bellows

import org.apache.spark.TaskContext
import org.apache.spark.errors.SparkCoreErrors
import org.apache.spark.memory.TaskMemoryManager

/** The `private[spark]` parts of a running task that the boundary needs. */
object TaskAccess {
  def memoryManager(context: TaskContext): TaskMemoryManager = context.taskMemoryManager()

  /** Runs `work` on this thread as a part of the task. */
  def runAs(context: TaskContext)(work: => Unit): Unit = {
    TaskContext.setTaskContext(context)
    try work
    finally TaskContext.unset()
  }

  def throwIfKilled(context: TaskContext): Unit = context.killTaskIfInterrupted()

  def outOfMemory(requested: Long, received: Long): OutOfMemoryError =
    SparkCoreErrors.outOfMemoryError(requested, received)
}
