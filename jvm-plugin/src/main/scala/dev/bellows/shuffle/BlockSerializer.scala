package dev.bellows.shuffle

import java.io.{
  DataInputStream,
  DataOutputStream,
  EOFException,
  InputStream,
  IOException,
  OutputStream
}
import java.nio.ByteBuffer
import java.util.Arrays
import java.util.zip.CRC32C

import scala.reflect.ClassTag

import org.apache.spark.serializer.{
  DeserializationStream,
  SerializationStream,
  Serializer,
  SerializerInstance
}
import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.catalyst.InternalRow

import dev.bellows.runtime.ColumnBlocks

/**
 * Writes a shuffle record as its block's length, checksum and bytes. Its key, the partition, is left
 * out. Only some of Spark's codecs would notice a damaged stream.
 */
private[shuffle] final class BlockSerializer extends Serializer with Serializable {

  /** Lets Spark sort serialised records, and fetch several partitions as one. */
  override def supportsRelocationOfSerializedObjects: Boolean = true

  private def checksum(block: Array[Byte]): Int = {
    val sum = new CRC32C
    sum.update(block)
    sum.getValue.toInt
  }

  override def newInstance(): SerializerInstance = new SerializerInstance {
    override def serializeStream(stream: OutputStream): SerializationStream =
      new SerializationStream {
        private[this] val out = new DataOutputStream(stream)

        override def writeKey[T: ClassTag](key: T): SerializationStream = this

        override def writeValue[T: ClassTag](value: T): SerializationStream = {
          val block = value.asInstanceOf[InternalRow].getBinary(0)
          out.writeInt(block.length)
          out.writeInt(checksum(block))
          out.write(block)
          this
        }

        override def writeObject[T: ClassTag](value: T): SerializationStream = onlyRecords
        override def flush(): Unit = out.flush()
        override def close(): Unit = out.close()
      }

    override def deserializeStream(stream: InputStream): DeserializationStream =
      new DeserializationStream {
        private[this] val in = new DataInputStream(stream)

        override def readKey[T: ClassTag](): T = 0.asInstanceOf[T]

        /** Spark takes an `EOFException` for the stream's end, so a block cut short must not raise one. */
        override def readValue[T: ClassTag](): T = {
          val header = ByteBuffer.wrap(in.readNBytes(8))
          if (header.remaining == 0) throw new EOFException
          if (header.remaining < 8 || header.getInt(0) < 0) damaged()
          val block = read(header.getInt(0))
          if (checksum(block) != header.getInt(4)) damaged()
          ColumnBlocks.record(block).asInstanceOf[T]
        }

        /** A length may be damaged, so a long one is believed only as its bytes arrive. */
        private def read(length: Int): Array[Byte] = {
          var block = new Array[Byte](length.min(BlockSerializer.TrustedBytes))
          var filled = in.readNBytes(block, 0, block.length)
          while (filled == block.length && filled < length) {
            block = Arrays.copyOf(block, (2L * filled).min(length.toLong).toInt)
            filled += in.readNBytes(block, filled, block.length - filled)
          }
          if (filled < length) damaged()
          block
        }

        private def damaged() =
          ShuffleAccess.failFetch(
            stream,
            new IOException("a shuffle block is corrupt or cut short"))

        override def readObject[T: ClassTag](): T = onlyRecords
        override def close(): Unit = in.close()
      }

    override def serialize[T: ClassTag](value: T): ByteBuffer = onlyRecords
    override def deserialize[T: ClassTag](bytes: ByteBuffer): T = onlyRecords
    override def deserialize[T: ClassTag](bytes: ByteBuffer, loader: ClassLoader): T = onlyRecords

    private def onlyRecords = throw new UnsupportedOperationException(
      "only shuffle records are serialised")
  }
}

private object BlockSerializer {
  private val TrustedBytes = 4 << 20
}
