package dev.bellows.cache

import java.nio.{ByteBuffer, ByteOrder}

import net.jpountz.lz4.LZ4Factory
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow
import org.apache.spark.sql.columnar.SimpleMetricsCachedBatch
import org.apache.spark.sql.types.DataType

import dev.bellows.boundary.ProtoTypes
import dev.bellows.proto

/** Cached rows, as columns in the encoding of a block. One that is shorter than its length is compressed. */
private[bellows] final case class StoredBatch(
    numRows: Int,
    columns: Array[Array[Byte]],
    lengths: Array[Int],
    stats: InternalRow)
    extends SimpleMetricsCachedBatch {

  /** A block of some of its columns. */
  def block(ordinals: Array[Int]): Array[Byte] = {
    val block = new Array[Byte](4 + ordinals.map(lengths).sum)
    ByteBuffer.wrap(block).order(ByteOrder.LITTLE_ENDIAN).putInt(numRows)
    ordinals.foldLeft(4) { (at, ordinal) =>
      val (column, length) = (columns(ordinal), lengths(ordinal))
      if (column.length == length) System.arraycopy(column, 0, block, at, length)
      else StoredBatch.lz4.safeDecompressor.decompress(column, 0, column.length, block, at, length)
      at + length
    }
    block
  }
}

private[bellows] object StoredBatch {
  private lazy val lz4 = LZ4Factory.fastestInstance()

  /** The share of its size under which a column is worth decompressing, as in Spark's cache. */
  private val MaxCompressed = 0.8

  def of(message: Array[Byte], types: Seq[DataType], compresses: Boolean): StoredBatch = {
    val batch = proto.StoredBatch.parseFrom(message)
    val columns = batch.getColumnsList.toArray(Array.empty[proto.StoredColumn])
    val stats = columns.zip(types).flatMap { case (own, dataType) =>
      val bounds = Seq(own.getMin, own.getMax).map(ProtoTypes.catalyst(_, dataType))
      bounds ++ Seq[Any](own.getNulls, batch.getRows, own.getSize)
    }
    val encoded = columns.map(_.getEncoded.toByteArray)
    val kept = encoded.map { plain =>
      val compressed = if (compresses) lz4.fastCompressor.compress(plain) else plain
      if (compressed.length < MaxCompressed * plain.length) compressed else plain
    }
    StoredBatch(batch.getRows, kept, encoded.map(_.length), new GenericInternalRow(stats))
  }
}
