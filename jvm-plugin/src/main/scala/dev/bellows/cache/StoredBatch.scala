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
 * Cached rows, as columns in the encoding of a block. They are held in Spark's own class, which an
 * application that requires registration with Kryo has registered. Each buffer is a column's length,
 * and then its bytes, which are compressed if they are fewer.
 */
private[bellows] object StoredBatch {
  private lazy val lz4 = LZ4Factory.fastestInstance()

  /** The share of its size under which a column is worth decompressing, as in Spark's cache. */
  private val MaxCompressed = 0.8
  private val LengthBytes = 4

  def of(message: Array[Byte], types: Seq[DataType], compresses: Boolean): CachedBatch = {
    val batch = proto.StoredBatch.parseFrom(message)
    val columns = batch.getColumnsList.toArray(Array.empty[proto.StoredColumn])
    val stats = columns.zip(types).flatMap { case (own, dataType) =>
      val bounds = Seq(own.getMin, own.getMax).map(ProtoTypes.catalyst(_, dataType))
      bounds ++ Seq[Any](own.getNulls, batch.getRows, own.getSize)
    }
    val buffers = columns.map(_.getEncoded.toByteArray).map { plain =>
      val compressed = if (compresses) lz4.fastCompressor.compress(plain) else plain
      val kept = if (compressed.length < MaxCompressed * plain.length) compressed else plain
      ByteBuffer.allocate(LengthBytes + kept.length).putInt(plain.length).put(kept).array
    }
    DefaultCachedBatch(batch.getRows, buffers, new GenericInternalRow(stats))
  }

  /** A block of some of a batch's columns. */
  def block(batch: CachedBatch, ordinals: Array[Int]): Array[Byte] = {
    val columns = ordinals.map(batch.asInstanceOf[DefaultCachedBatch].buffers)
    def length(column: Array[Byte]) = ByteBuffer.wrap(column).getInt
    val block = new Array[Byte](4 + columns.map(length).sum)
    ByteBuffer.wrap(block).order(ByteOrder.LITTLE_ENDIAN).putInt(batch.numRows)
    columns.foldLeft(4) { (at, column) =>
      val (stored, plain) = (column.length - LengthBytes, length(column))
      if (stored == plain) System.arraycopy(column, LengthBytes, block, at, plain)
      else lz4.safeDecompressor.decompress(column, LengthBytes, stored, block, at, plain)
      at + plain
    }
    block
  }
}
