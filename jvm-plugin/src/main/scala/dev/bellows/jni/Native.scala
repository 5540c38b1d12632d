package dev.bellows.jni

import org.slf4j.Logger

/**
 * The library's JNI entry points, which `ffi/src/jvm` defines. Nothing checks an address or a
 * handle, so each has one owner on this side.
 */
private[bellows] sealed class Native {

  /** Readies the library, and sends `log` records to `logger`, up to `level`: 1 is error and 5 is trace. */
  @native def start(logger: Logger, level: Int): Unit

  /** A serialised `Verdict`. */
  @native def validate(plan: Array[Byte]): Array[Byte]

  @native def explain(plan: Array[Byte]): String

  /**
   * Starts an execution, and returns its handle.
   *
   * @param layouts
   *   the `Layout` letter of each output column
   * @param callbacks
   *   the task's `dev.bellows.runtime.Callbacks`
   */
  @native def open(plan: Array[Byte], task: Array[Byte], layouts: String, callbacks: AnyRef): Long

  /** Releases what `array` holds, then exports the next batch to it. False at the end. */
  @native def next(execution: Long, array: Long): Boolean

  /** Spills the largest idle operator, if one is worth it. Any thread may call this, even under `next`. */
  @native def spill(execution: Long): Boolean

  @native def metrics(execution: Long): Array[Long]

  @native def close(execution: Long): Unit

  /** Frees the join table that tasks shared under this name. */
  @native def releaseTable(name: Long): Unit

  @native def codeBytes(): Long

  /** Makes the process return freed memory the sooner, the smaller its budget is. */
  @native def configureAllocators(budget: Long, keepsFreedMemory: Boolean): Unit

  /** Frees the join tables that no task is reading, in memory and on disk. */
  @native def releaseIdleTables(): Unit

  /** Returns all free memory to the system. */
  @native def returnFreeMemory(): Unit

  /** Gives the pages of an array that nothing will write back to the system, and says how many bytes that freed. */
  @native def releasePages(ballast: Array[Long]): Long

  /** The address of a new `ArrowArray` struct that holds nothing. */
  @native def newArray(): Long

  /** Releases what `array` holds, and makes it the owner of later calls to `allocate`. */
  @native def resetArray(array: Long): Unit

  /** Uninitialised memory, aligned to 16 bytes, which the release callback of `array` frees. */
  @native def allocate(array: Long, bytes: Long): Long

  /** Releases what `array` holds and frees the struct. */
  @native def freeArray(array: Long): Unit

  /** How many executions, structs and owners of allocations exist in this JVM. */
  @native def liveObjects(): Long
}

private[bellows] object Native extends Native
