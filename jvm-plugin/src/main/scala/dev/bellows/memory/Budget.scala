package dev.bellows.memory

import org.apache.spark.TaskContext

/** Memory that the library reserves, by these methods' names. */
trait Budget {

  /** Takes all of `bytes` or nothing. */
  def acquire(bytes: Long): Boolean

  def release(bytes: Long): Unit

  /** How far what cannot be spilled may exceed its grant. Spark would have held it on the heap. */
  def maxOverdraft: Long = Runtime.getRuntime.maxMemory
}

/** One native execution's part of a task's memory. */
private[bellows] trait TaskBudget extends Budget {

  /** Gives back whatever is left. */
  def close(): Unit
}

/** An executor's native memory. */
private[bellows] trait Pool {

  /** For join tables and compiled code, which outlive tasks. It is at most half of the pool. */
  def shared: Budget

  /** `spill` makes one of the execution's idle operators spill, and says whether one did. */
  def open(context: TaskContext, spill: () => Boolean): TaskBudget
}
