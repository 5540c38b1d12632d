package org.apache.spark.sql.bellows

import java.nio.ByteBuffer

import org.apache.spark.util.io.ChunkedByteBuffer

/**
 * Packs byte arrays into a `ChunkedByteBuffer`, for a task result or a broadcast. Kryo may be
 * configured to reject unregistered classes. Spark registers `ChunkedByteBuffer`, in which it
 * collects rows, but not `Array[Array[Byte]]`.
 */
object ByteArrays {

  /** A `ChunkedByteBuffer`, which code outside Spark's packages cannot name. */
  type Packed = AnyRef

  def pack(arrays: Iterator[Array[Byte]]): Packed =
    new ChunkedByteBuffer(arrays.map(ByteBuffer.wrap).toArray)

  def unpack(packed: Packed): Iterator[Array[Byte]] =
    packed.asInstanceOf[ChunkedByteBuffer].chunks.iterator.map(_.array)
}
