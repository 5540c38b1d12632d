package dev.bellows.jni

import org.slf4j.Logger

/**
 * The native library's JNI entry points, which are defined in `ffi/src/jvm`. Addresses and handles
 * are raw pointers that nothing validates, so each must have exactly one owner in the JVM.
 */
private[bellows] sealed class Native {

  /**
   * Initialises the native library, and forwards its log records to `logger`.
   *
   * @param level
   *   the most verbose level to forward, from 1 (error) to 5 (trace)
   */
  @native def start(logger: Logger, level: Int): Unit

  /** Checks whether a serialised `Plan` can run natively. Returns a serialised `Verdict`. */
  @native def validate(plan: Array[Byte]): Array[Byte]

  @native def explain(plan: Array[Byte]): String

  /**
   * Starts executing a serialised `Plan` and `Task`, and returns the execution's handle.
   *
   * @param layouts
   *   the `Layout` letter of each output column
   * @param callbacks
   *   the task's `dev.bellows.runtime.Callbacks`
   */
  @native def open(plan: Array[Byte], task: Array[Byte], layouts: String, callbacks: AnyRef): Long

  /**
   * Releases the contents of the `ArrowArray` struct at address `array`, then exports the next
   * batch into it. Returns false when there are no more batches.
   */
  @native def next(execution: Long, array: Long): Boolean

  /**
   * Spills the execution's largest idle operator, if it holds enough memory to be worth it, and
   * returns whether an operator spilled. Any thread may call this, even while `next` is running.
   */
  @native def spill(execution: Long): Boolean

  /** Returns every `Metric` counter of operator 0, then those of operator 1, and so on. */
  @native def metrics(execution: Long): Array[Long]

  @native def close(execution: Long): Unit

  /** Frees the join hash table that tasks shared under this id. */
  @native def releaseTable(id: Long): Unit

  /** The size of the cache of JIT-compiled code. */
  @native def codeBytes(): Long

  /**
   * Sets how long the allocators keep freed memory before they return it to the operating system.
   * The smaller the `budget` in bytes, the sooner they return it.
   */
  @native def configureAllocators(budget: Long, keepsFreedMemory: Boolean): Unit

  /** Frees the shared join hash tables that no task is reading, both in memory and on disk. */
  @native def releaseIdleTables(): Unit

  /** Makes the allocators return all their free memory to the operating system. */
  @native def returnFreeMemory(): Unit

  /**
   * Returns the pages of a ballast array to the operating system, and reports how many bytes that
   * freed. The array must hold only zeros and must never be written.
   */
  @native def releasePages(ballast: Array[Long]): Long

  /** Allocates an empty `ArrowArray` struct, and returns its address. */
  @native def newArray(): Long

  /** Releases the contents of `array`, and prepares it to own the memory from [[allocate]]. */
  @native def resetArray(array: Long): Unit

  /** Allocates uninitialised memory, aligned to 16 bytes. Releasing `array` frees the memory. */
  @native def allocate(array: Long, bytes: Long): Long

  /** Releases the contents of `array`, and frees the struct itself. */
  @native def freeArray(array: Long): Unit

  /** Counts the live executions, `ArrowArray` structs and allocation owners, to detect leaks. */
  @native def liveObjects(): Long
}

private[bellows] object Native extends Native
