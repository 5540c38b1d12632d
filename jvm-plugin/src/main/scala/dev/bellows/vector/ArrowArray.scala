package dev.bellows.vector

import org.apache.spark.unsafe.Platform

import dev.bellows.jni.Native

/** The fields of the Arrow C data interface's `ArrowArray` struct, by their offsets. */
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

  /** An entry of the list of pointers at `list`. */
  def pointer(list: Long, index: Int): Long = Platform.getLong(null, list + 8L * index)

  /** Copies `values` into memory that `owner` frees. */
  def list(owner: Long, values: Array[Long]): Long = {
    val address = Native.allocate(owner, 8L * values.length)
    Platform.copyMemory(
      values,
      Platform.LONG_ARRAY_OFFSET.toLong,
      null,
      address,
      8L * values.length)
    address
  }

  /** Sets every field but the two that say who owns the array. */
  def describe(
      owner: Long,
      array: Long,
      rows: Int,
      buffers: Array[Long],
      children: Array[Long]): Unit = {
    set(array, Length, rows.toLong)
    // -1 leaves the counting to the reader.
    set(array, NullCount, if (buffers(0) == 0) 0L else -1L)
    set(array, Offset, 0L)
    set(array, BufferCount, buffers.length.toLong)
    set(array, ChildCount, children.length.toLong)
    set(array, Buffers, list(owner, buffers))
    set(array, Children, if (children.isEmpty) 0L else list(owner, children))
    set(array, Dictionary, 0L)
  }

  /** A new struct that describes a column, and whose memory all belongs to `parent`. */
  def child(parent: Long, rows: Int, buffers: Array[Long]): Long = {
    val array = Native.allocate(parent, Size)
    describe(parent, array, rows, buffers, Array.emptyLongArray)
    set(array, Release, get(parent, Release))
    set(array, PrivateData, 0L)
    array
  }
}
