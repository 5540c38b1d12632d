package org.apache.spark.sql.bellows

import java.nio.ByteBuffer

import org.apache.spark.util.io.ChunkedByteBuffer

/**
 * Packs byte arrays for a task's result or a broadcast. Kryo may require every class to be registered,
 * and Spark registers the one that it collects rows in, but not an array of byte arrays.
 */
object ByteArrays {
  type Packed = AnyRef

  def pack(arrays: Iterator[Array[Byte]]): Packed =
    new ChunkedByteBuffer(arrays.map(ByteBuffer.wrap).toArray)

  def unpack(packed: Packed): Iterator[Array[Byte]] =
    packed.asInstanceOf[ChunkedByteBuffer].chunks.iterator.map(_.array)
}
