package dev.bellows.memory

/** A source of memory reservations. The native library calls these methods by name through JNI. */
trait Budget {

  /** Reserves all of `bytes` and returns true, or reserves nothing and returns false. */
  def acquire(bytes: Long): Boolean

  def release(bytes: Long): Unit
}

/** The budget of one native execution, which is charged to its task's memory. */
private[bellows] trait TaskBudget extends Budget {

  /**
   * Reserves `bytes` beyond the budget, for data that cannot be spilled. As with `acquire`, the
   * request is granted in full or not at all.
   */
  def overdraw(bytes: Long): Boolean

  /** Releases bytes that were reserved with [[overdraw]]. */
  def repay(bytes: Long): Unit

  /** Releases all remaining reservations and overdrafts. */
  def close(): Unit
}
