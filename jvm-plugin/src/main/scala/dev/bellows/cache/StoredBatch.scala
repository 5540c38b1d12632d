package dev.bellows.cache

import java.nio.{ByteBuffer, ByteOrder}

import net.jpountz.lz4.LZ4Factory
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow
import org.apache.spark.sql.columnar.CachedBatch
import org.apache.spark.sql.execution.columnar.DefaultCachedBatch
import org.apache.spark.sql.types.DataType

import dev.bellows.proto
import dev.bellows.serde.ProtoTypes

/**
 * Converts between column blocks and cached batches. A cached batch stores each column separately,
 * so that any subset of the columns can be reassembled into a block.
 *
 * The container is Spark's own `DefaultCachedBatch`, because an application that requires Kryo
 * registration has already registered that class. Each of its buffers holds a column's uncompressed
 * length, followed by the column's bytes. There is no compression flag: a column is LZ4-compressed
 * if it is stored in fewer bytes than its uncompressed length.
 */
private[bellows] object StoredBatch {
  private lazy val lz4 = LZ4Factory.fastestInstance()

  /** As in Spark's cache, a column stays compressed only if it shrinks below this ratio. */
  private val MaxCompressionRatio = 0.8
  private val LengthBytes = 4
  private val RowCountBytes = 4

  /** Builds a cached batch from a serialised `proto.StoredBatch`. */
  def fromProto(message: Array[Byte], types: Seq[DataType], compresses: Boolean): CachedBatch = {
    val batch = proto.StoredBatch.parseFrom(message)
    val columns = batch.getColumnsList.toArray(Array.empty[proto.StoredColumn])
    // Spark's five statistics per column: minimum, maximum, null count, row count and size.
    val stats = columns.zip(types).flatMap { case (column, dataType) =>
      val bounds = Seq(column.getMin, column.getMax).map(ProtoTypes.toCatalystValue(_, dataType))
      bounds ++ Seq[Any](column.getNulls, batch.getRows, column.getSize)
    }
    val buffers = columns.map(_.getEncoded.toByteArray).map { raw =>
      val compressed = if (compresses) lz4.fastCompressor.compress(raw) else raw
      val stored = if (compressed.length < MaxCompressionRatio * raw.length) compressed else raw
      ByteBuffer.allocate(LengthBytes + stored.length).putInt(raw.length).put(stored).array
    }
    DefaultCachedBatch(batch.getRows, buffers, new GenericInternalRow(stats))
  }

  /** Reassembles the columns at `ordinals` into a column block, which starts with a row count. */
  def toBlock(batch: CachedBatch, ordinals: Array[Int]): Array[Byte] = {
    val columns = ordinals.map(batch.asInstanceOf[DefaultCachedBatch].buffers)
    def uncompressedLength(column: Array[Byte]) = ByteBuffer.wrap(column).getInt
    val bytes = new Array[Byte](RowCountBytes + columns.map(uncompressedLength).sum)
    ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).putInt(batch.numRows)
    columns.foldLeft(RowCountBytes) { (offset, column) =>
      val storedLength = column.length - LengthBytes
      val rawLength = uncompressedLength(column)
      if (storedLength == rawLength) System.arraycopy(column, LengthBytes, bytes, offset, rawLength)
      else
        lz4.safeDecompressor.decompress(column, LengthBytes, storedLength, bytes, offset, rawLength)
      offset + rawLength
    }
    bytes
  }
}
