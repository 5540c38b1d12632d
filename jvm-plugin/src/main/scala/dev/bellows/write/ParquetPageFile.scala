package dev.bellows.write

import java.nio.{ByteBuffer, ByteOrder}

import scala.collection.mutable

import org.apache.parquet.bytes.BytesInput
import org.apache.parquet.column.{ColumnDescriptor, Encoding}
import org.apache.parquet.column.page.DictionaryPage
import org.apache.parquet.column.statistics.Statistics
import org.apache.parquet.hadoop.ParquetFileWriter
import org.apache.parquet.hadoop.metadata.ParquetMetadata
import org.apache.parquet.io.OutputFile
import org.apache.parquet.io.api.Binary
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName._
import org.apache.spark.sql.execution.datasources.DataSourceUtils

import dev.bellows.proto.Page

/**
 * Assembles natively encoded pages into a Parquet file. It uses the same Parquet classes as Spark's
 * writer, so the schema, metadata, statistics, indexes and checksums match Spark's. As in Spark, a
 * whole row group is buffered on the heap.
 */
private[bellows] final class ParquetPageFile(
    file: OutputFile,
    layout: ParquetLayout,
    metadata: java.util.Map[String, String]) {
  private[this] val settings = layout.settings
  private[this] val leaves = layout.schema.getColumns

  /** What the file holds so far, for each leaf column. */
  val summaries: IndexedSeq[LeafSummary] = layout.leafTypes.map(new LeafSummary(_))

  /** The number of rows in the finished row groups. */
  var rows = 0L

  /** The pages of the current row group, for each leaf column. */
  private[this] val chunks = Array.fill(leaves.size)(mutable.Buffer.empty[(Page, Array[Byte])])
  private[this] val out = new ParquetFileWriter(
    file,
    layout.schema,
    ParquetFileWriter.Mode.CREATE,
    settings.rowGroupBytes,
    settings.maxPadding,
    settings.columnIndexTruncateLength,
    settings.statisticsTruncateLength,
    settings.hasChecksums
  )
  out.start()

  def addPage(page: Page, bytes: Array[Byte]): Unit = {
    chunks(page.getLeaf) += ((page, bytes))
    if (!page.getIsDictionary) summaries(page.getLeaf).add(page)
  }

  /**
   * Throws Spark's error for a date or timestamp that is too old for the `EXCEPTION` rebase mode.
   */
  def throwRebaseError(leaf: Int): Nothing = throw DataSourceUtils.newRebaseExceptionInWrite(
    if (leaves.get(leaf).getPrimitiveType.getPrimitiveTypeName == INT96) "Parquet INT96"
    else "Parquet")

  def endRowGroup(groupRows: Long): Unit = {
    out.startBlock(groupRows)
    for ((chunk, index) <- chunks.zipWithIndex) {
      val leaf = leaves.get(index)
      val (dictionary, pages) = chunk.partition(_._1.getIsDictionary)
      def levelEncoding(maxLevel: Int) =
        if (maxLevel > 0) Encoding.RLE else ParquetPageFile.NoLevelsEncoding
      out.startColumn(leaf, pages.map(_._1.getEntries.toLong).sum, settings.codec)
      for ((page, bytes) <- dictionary) {
        out.writeDictionaryPage(
          new DictionaryPage(
            BytesInput.from(bytes),
            page.getRawBytes,
            page.getEntries,
            ParquetPageFile.DictionaryEncoding))
      }
      for ((page, bytes) <- pages) {
        out.writeDataPage(
          page.getEntries,
          page.getRawBytes,
          BytesInput.from(bytes),
          statistics(page, leaf),
          page.getRows.toLong,
          levelEncoding(leaf.getMaxRepetitionLevel),
          levelEncoding(leaf.getMaxDefinitionLevel),
          if (page.getIsCoded) ParquetPageFile.DictionaryEncoding else Encoding.PLAIN
        )
      }
      out.endColumn()
      chunk.clear()
    }
    out.endBlock()
    rows += groupRows
  }

  private def statistics(page: Page, leaf: ColumnDescriptor): Statistics[_] = {
    val stats: Statistics[_] = Statistics.createStats(leaf.getPrimitiveType)
    val physicalType = leaf.getPrimitiveType.getPrimitiveTypeName
    // Rebuild the statistics by adding the page's bounds and NaNs as if they were its values.
    page.getBoundsList.forEach { bound =>
      val value = ByteBuffer.wrap(bound.toByteArray).order(ByteOrder.LITTLE_ENDIAN)
      physicalType match {
        case BOOLEAN => stats.updateStats(value.get != 0)
        case INT32 => stats.updateStats(value.getInt)
        case INT64 => stats.updateStats(value.getLong)
        case FLOAT => stats.updateStats(value.getFloat)
        case DOUBLE => stats.updateStats(value.getDouble)
        case _ => stats.updateStats(Binary.fromConstantByteArray(value.array))
      }
    }
    for (_ <- 0 until page.getNans)
      if (physicalType == FLOAT) stats.updateStats(Float.NaN) else stats.updateStats(Double.NaN)
    stats.incrementNumNulls(page.getNulls.toLong)
    stats
  }

  /** Writes the footer, and returns it. */
  def close(): ParquetMetadata = {
    out.end(metadata)
    out.getFooter
  }
}

private object ParquetPageFile {

  /** The encodings that Spark's writer records. Parquet has since given both newer names. */
  private val DictionaryEncoding = Encoding.valueOf("PLAIN_DICTIONARY")
  private val NoLevelsEncoding = Encoding.valueOf("BIT_PACKED")
}
