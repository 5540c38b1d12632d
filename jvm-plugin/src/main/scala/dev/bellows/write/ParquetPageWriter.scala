package dev.bellows.write

import java.nio.{ByteBuffer, ByteOrder}

import scala.collection.mutable

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.parquet.bytes.BytesInput
import org.apache.parquet.column.{ColumnDescriptor, Encoding}
import org.apache.parquet.column.page.DictionaryPage
import org.apache.parquet.column.statistics.Statistics
import org.apache.parquet.hadoop.ParquetFileWriter
import org.apache.parquet.hadoop.util.HadoopOutputFile
import org.apache.parquet.io.api.Binary
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName._
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.datasources.{DataSourceUtils, OutputWriter}
import org.apache.spark.sql.execution.datasources.parquet.ParquetWriteSupport

import dev.bellows.proto.Page

/**
 * Lays the library's pages out with the classes that Spark's writer uses, so the schema, metadata,
 * statistics, indexes and checksums are Spark's. A row group waits on the heap, as it does there.
 */
private[write] final class ParquetPageWriter(name: String, conf: Configuration)
    extends OutputWriter {
  private[this] val (context, settings) =
    (new ParquetWriteSupport().init(conf), new ParquetWriteSettings(conf))
  private[this] val leaves = context.getSchema.getColumns
  private[this] val chunks = Array.fill(leaves.size)(mutable.Buffer.empty[(Page, Array[Byte])])
  private[this] val out = new ParquetFileWriter(
    HadoopOutputFile.fromPath(new Path(name), conf),
    context.getSchema,
    ParquetFileWriter.Mode.CREATE,
    settings.groupBytes,
    settings.maxPadding,
    settings.indexedLength,
    settings.statisticsLength,
    settings.hasChecksums
  )
  out.start()

  var isEmpty = true
  var failure: Option[Throwable] = None

  override def path(): String = name

  /** The row only chose the file. */
  override def write(row: InternalRow): Unit = ()

  def add(page: Page, bytes: Array[Byte]): Unit = chunks(page.getLeaf) += ((page, bytes))

  def refuseAncient(leaf: Int): Nothing = throw DataSourceUtils.newRebaseExceptionInWrite(
    if (leaves.get(leaf).getPrimitiveType.getPrimitiveTypeName == INT96) "Parquet INT96"
    else "Parquet")

  def endGroup(rows: Long): Unit = {
    out.startBlock(rows)
    for ((chunk, index) <- chunks.zipWithIndex) {
      val (leaf, (dictionary, pages)) = (leaves.get(index), chunk.partition(_._1.getIsDictionary))
      def levels(max: Int) = if (max > 0) Encoding.RLE else ParquetPageWriter.NoLevels
      out.startColumn(leaf, pages.map(_._1.getEntries.toLong).sum, settings.codec)
      for ((page, bytes) <- dictionary) {
        out.writeDictionaryPage(
          new DictionaryPage(
            BytesInput.from(bytes),
            page.getRawBytes,
            page.getEntries,
            ParquetPageWriter.Coded))
      }
      for ((page, bytes) <- pages) {
        out.writeDataPage(
          page.getEntries,
          page.getRawBytes,
          BytesInput.from(bytes),
          statistics(page, leaf),
          page.getRows.toLong,
          levels(leaf.getMaxRepetitionLevel),
          levels(leaf.getMaxDefinitionLevel),
          if (page.getIsCoded) ParquetPageWriter.Coded else Encoding.PLAIN
        )
      }
      out.endColumn()
      chunk.clear()
    }
    out.endBlock()
    isEmpty = false
  }

  private def statistics(page: Page, leaf: ColumnDescriptor): Statistics[_] = {
    val all: Statistics[_] = Statistics.createStats(leaf.getPrimitiveType)
    val stored = leaf.getPrimitiveType.getPrimitiveTypeName
    page.getBoundsList.forEach { bound =>
      val value = ByteBuffer.wrap(bound.toByteArray).order(ByteOrder.LITTLE_ENDIAN)
      stored match {
        case BOOLEAN => all.updateStats(value.get != 0)
        case INT32 => all.updateStats(value.getInt)
        case INT64 => all.updateStats(value.getLong)
        case FLOAT => all.updateStats(value.getFloat)
        case DOUBLE => all.updateStats(value.getDouble)
        case _ => all.updateStats(Binary.fromConstantByteArray(value.array))
      }
    }
    for (_ <- 0 until page.getNans)
      if (stored == FLOAT) all.updateStats(Float.NaN) else all.updateStats(Double.NaN)
    all.incrementNumNulls(page.getNulls.toLong)
    all
  }

  override def close(): Unit = {
    try out.end(context.getExtraMetaData)
    catch { case later: Exception if failure.isDefined => failure.get.addSuppressed(later) }
    failure.foreach(throw _)
  }
}

private object ParquetPageWriter {

  /** What Spark's writer names, though both have newer names. */
  private val Coded = Encoding.valueOf("PLAIN_DICTIONARY")
  private val NoLevels = Encoding.valueOf("BIT_PACKED")
}
