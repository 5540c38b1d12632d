package dev.bellows.memory

/** Memory that the library reserves, by these methods' names. */
trait Budget {

  /** Takes all of `bytes` or nothing. */
  def acquire(bytes: Long): Boolean

  def release(bytes: Long): Unit
}

/** One native execution's part of a task's memory. */
private[bellows] trait TaskBudget extends Budget {

  /** Takes all of `bytes` beyond the budget, or nothing, for what cannot be spilled. */
  def overdraw(bytes: Long): Boolean

  def repay(bytes: Long): Unit

  /** Gives back whatever is left. */
  def close(): Unit
}
