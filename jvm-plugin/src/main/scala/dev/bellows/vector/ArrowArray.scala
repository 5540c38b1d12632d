package dev.bellows.vector

import org.apache.spark.unsafe.Platform

import dev.bellows.jni.Native

/**
 * Reads and writes the `ArrowArray` struct of the Arrow C data interface in native memory. The
 * constants are the byte offsets of its fields, and `Size` is the size of the whole struct.
 */
private[vector] object ArrowArray {
  final val Length = 0L
  final val NullCount = 8L
  final val Offset = 16L
  final val BufferCount = 24L
  final val ChildCount = 32L
  final val Buffers = 40L
  final val Children = 48L
  final val Dictionary = 56L
  final val Release = 64L
  final val PrivateData = 72L
  final val Size = 80L

  def get(array: Long, field: Long): Long = Platform.getLong(null, array + field)

  def set(array: Long, field: Long, value: Long): Unit =
    Platform.putLong(null, array + field, value)

  /** Reads entry `index` of the C array of pointers at address `list`. */
  def pointer(list: Long, index: Int): Long = Platform.getLong(null, list + 8L * index)

  /** Copies `values` into native memory that the struct `owner` frees, and returns the address. */
  def copyToNative(owner: Long, values: Array[Long]): Long = {
    val address = Native.allocate(owner, 8L * values.length)
    Platform.copyMemory(
      values,
      Platform.LONG_ARRAY_OFFSET.toLong,
      null,
      address,
      8L * values.length)
    address
  }

  /** Sets every field of `array` except `release` and `private_data`, which define its owner. */
  def populate(
      owner: Long,
      array: Long,
      rows: Int,
      buffers: Array[Long],
      children: Array[Long]): Unit = {
    set(array, Length, rows.toLong)
    // Buffer 0 is the validity bitmap. A null count of -1 means "not computed".
    set(array, NullCount, if (buffers(0) == 0) 0L else -1L)
    set(array, Offset, 0L)
    set(array, BufferCount, buffers.length.toLong)
    set(array, ChildCount, children.length.toLong)
    set(array, Buffers, copyToNative(owner, buffers))
    set(array, Children, if (children.isEmpty) 0L else copyToNative(owner, children))
    set(array, Dictionary, 0L)
  }

  /** Allocates the struct for one column of the batch `parent`, which owns all of its memory. */
  def newChild(parent: Long, rows: Int, buffers: Array[Long]): Long = {
    val array = Native.allocate(parent, Size)
    populate(parent, array, rows, buffers, Array.emptyLongArray)
    set(array, Release, get(parent, Release))
    set(array, PrivateData, 0L)
    array
  }
}
