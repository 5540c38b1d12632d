package dev.bellows.runtime

import java.io.ObjectOutputStream
import java.nio.ByteBuffer

import org.apache.spark.SparkEnv

/**
 * Wraps a part of a stage that few tasks need, and deserialises it only on first use. Every task
 * deserialises its stage, and Spark's expressions and file readers would be most of that work.
 *
 * @param original
 *   stays referenced on the driver, which would otherwise clean up the broadcasts and accumulators
 *   inside it
 */
private[bellows] final class LazilyDeserialized[T <: AnyRef](@transient private val original: T)
    extends Serializable {
  private[this] var bytes: Array[Byte] = _

  /**
   * Serialises the value only when Spark serialises the task, so that a failure is reported in the
   * same way as on plain Spark.
   */
  private def writeObject(out: ObjectOutputStream): Unit = synchronized {
    if (bytes == null) {
      val buffer = LazilyDeserialized.serializer.serialize[AnyRef](original)
      bytes = new Array[Byte](buffer.remaining)
      buffer.get(bytes)
    }
    out.defaultWriteObject()
  }

  @transient lazy val value: T = LazilyDeserialized.serializer
    .deserialize[AnyRef](ByteBuffer.wrap(bytes), Thread.currentThread.getContextClassLoader)
    .asInstanceOf[T]
}

private object LazilyDeserialized {
  private def serializer = SparkEnv.get.closureSerializer.newInstance()
}
