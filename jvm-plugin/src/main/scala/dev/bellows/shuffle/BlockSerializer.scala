package dev.bellows.shuffle

import java.io.{
  BufferedInputStream,
  DataInputStream,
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
 * Serialises each shuffle record as the length, CRC32C checksum and bytes of its column block. The
 * record's key is the partition id, and is not written. The checksum is needed because a shuffle may
 * not go through Spark's compression codec, and only some codecs detect a corrupt stream.
 */
private[shuffle] final class BlockSerializer extends Serializer with Serializable {

  /** Lets Spark sort records in serialised form, and fetch adjacent partitions in one request. */
  override def supportsRelocationOfSerializedObjects: Boolean = true

  private def checksum(block: Array[Byte]): Int = {
    val crc = new CRC32C
    crc.update(block)
    crc.getValue.toInt
  }

  override def newInstance(): SerializerInstance = new SerializerInstance {
    override def serializeStream(stream: OutputStream): SerializationStream =
      new SerializationStream {
        override def writeKey[T: ClassTag](key: T): SerializationStream = this

        override def writeValue[T: ClassTag](value: T): SerializationStream = {
          val block = value.asInstanceOf[InternalRow].getBinary(0)
          stream.write(ByteBuffer.allocate(8).putInt(block.length).putInt(checksum(block)).array)
          stream.write(block)
          this
        }

        override def writeObject[T: ClassTag](value: T): SerializationStream = unsupported
        override def flush(): Unit = stream.flush()
        override def close(): Unit = stream.close()
      }

    override def deserializeStream(stream: InputStream): DeserializationStream =
      new DeserializationStream {
        private[this] val in = new DataInputStream(new BufferedInputStream(stream))

        override def readKey[T: ClassTag](): T = 0.asInstanceOf[T]

        /**
         * Spark treats `EOFException` as the normal end of the stream, so a truncated block must
         * throw something else.
         */
        override def readValue[T: ClassTag](): T = {
          // The header is two ints: the block's length at offset 0, and its checksum at offset 4.
          val header = ByteBuffer.wrap(in.readNBytes(8))
          if (header.remaining == 0) throw new EOFException
          if (header.remaining < 8 || header.getInt(0) < 0) failAsCorrupt()
          val block = readBlock(header.getInt(0))
          if (checksum(block) != header.getInt(4)) failAsCorrupt()
          ColumnBlocks.record(block).asInstanceOf[T]
        }

        /**
         * The length itself may be corrupt, so a large block's buffer grows only as its bytes
         * arrive.
         */
        private def readBlock(length: Int): Array[Byte] = {
          var block = new Array[Byte](length.min(BlockSerializer.MaxInitialBufferBytes))
          var filled = in.readNBytes(block, 0, block.length)
          while (filled == block.length && filled < length) {
            block = Arrays.copyOf(block, (2L * filled).min(length.toLong).toInt)
            filled += in.readNBytes(block, filled, block.length - filled)
          }
          if (filled < length) failAsCorrupt()
          block
        }

        private def failAsCorrupt() =
          ShuffleAccess.failFetch(
            stream,
            new IOException("a shuffle block is corrupt or cut short"))

        override def readObject[T: ClassTag](): T = unsupported
        override def close(): Unit = in.close()
      }

    override def serialize[T: ClassTag](value: T): ByteBuffer = unsupported
    override def deserialize[T: ClassTag](bytes: ByteBuffer): T = unsupported
    override def deserialize[T: ClassTag](bytes: ByteBuffer, loader: ClassLoader): T = unsupported

    private def unsupported = throw new UnsupportedOperationException(
      "only shuffle records are serialised")
  }
}

private object BlockSerializer {

  /** The most that is allocated for a block before any of its bytes have been read. */
  private val MaxInitialBufferBytes = 4 << 20
}
