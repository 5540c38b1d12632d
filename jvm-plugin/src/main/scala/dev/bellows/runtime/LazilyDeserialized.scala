package dev.bellows.runtime

import java.io.ObjectOutputStream
import java.nio.ByteBuffer

import org.apache.spark.SparkEnv

/**
 * A part of a stage that few tasks need. Each task deserialises its stage, and Spark's expressions
 * and readers are most of that work, so they travel as bytes until they are asked for.
 *
 * @param original
 *   kept on the driver, which would otherwise clean up the broadcasts and accumulators in it
 */
private[bellows] final class LazilyDeserialized[T <: AnyRef](@transient private val original: T)
    extends Serializable {
  private[this] var bytes: Array[Byte] = _

  /** Not before Spark serialises the task, so that a failure is reported as Spark's would be. */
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
