package dev.bellows.scan

import java.util.{LinkedHashMap => JavaLinkedHashMap, Map => JavaMap}

import scala.collection.concurrent.TrieMap

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FileStatus, Path}
import org.apache.parquet.HadoopReadOptions
import org.apache.parquet.column.Encoding
import org.apache.parquet.hadoop.ParquetFileReader
import org.apache.parquet.hadoop.metadata.ColumnChunkMetaData
import org.apache.parquet.hadoop.util.HadoopInputFile
import org.apache.parquet.io.api.Binary
import org.apache.spark.sql.bellows.Shim

/** Sums up a Parquet file's footer, once for each version of the file. */
private[scan] object ParquetFooters extends FileMetadata {

  /** A file's summary, and the results of [[valueBytes]] so far. */
  private final class Entry(val summary: FileSummary) {
    val valueBytes = TrieMap.empty[String, Double]
  }

  private val MaxKept = 1000

  /** About the size of a page's header. */
  private val HeaderBytes = 14

  private type Version = (Path, Long, Long)

  private val kept = new JavaLinkedHashMap[Version, Entry](16, 0.75f, true) {
    override def removeEldestEntry(eldest: JavaMap.Entry[Version, Entry]): Boolean =
      size > MaxKept
  }

  override def summary(file: FileStatus, conf: => Configuration): FileSummary =
    entry(file, conf).summary

  private def entry(file: FileStatus, conf: => Configuration): Entry = {
    val version = (file.getPath, file.getLen, file.getModificationTime)
    Option(kept.synchronized(kept.get(version))).getOrElse {
      val added = new Entry(read(file, conf))
      kept.synchronized(kept.put(version, added))
      added
    }
  }

  override def valueBytes(file: FileStatus, name: String, conf: => Configuration): Double =
    entry(file, conf).valueBytes.getOrElseUpdate(name, reading(file, conf)(boundOfValues(_, name)))

  /** A value is stored whole in a data page, or else is an entry of its chunk's dictionary. */
  private def boundOfValues(reader: ParquetFileReader, name: String): Double =
    Seq
      .tabulate(reader.getRowGroups.size) { group =>
        val dictionaries = reader.getNextDictionaryReader
        reader.skipNextRowGroup()
        chunksOf(reader, group).filter(_.getPath.toDotString.equalsIgnoreCase(name)) match {
          case Seq(chunk) if !chunk.getEncodings.contains(Encoding.DELTA_BYTE_ARRAY) =>
            val column =
              reader.getFileMetaData.getSchema.getColumnDescription(chunk.getPath.toArray)
            val longest = Option(dictionaries.readDictionaryPage(column)).fold(0) { page =>
              val entries = page.getEncoding.initDictionary(column, page)
              (0 to entries.getMaxId).foldLeft(0)(_ max entries.decodeToBinary(_).length)
            }
            chunk.getTotalUncompressedSize + longest.toDouble * chunk.getValueCount
          // Shared prefixes, or the default of a missing column, can be of any length.
          case _ => Double.PositiveInfinity
        }
      }
      .sum

  private def reading[T](file: FileStatus, conf: Configuration)(use: ParquetFileReader => T): T = {
    val options = HadoopReadOptions.builder(conf, file.getPath).build
    val reader = ParquetFileReader.open(HadoopInputFile.fromStatus(file, conf), options)
    try use(reader)
    finally reader.close()
  }

  private def chunksOf(reader: ParquetFileReader, group: Int): Seq[ColumnChunkMetaData] =
    reader.getRowGroups.get(group).getColumns.toArray(Array.empty[ColumnChunkMetaData]).toSeq

  private def read(file: FileStatus, conf: Configuration): FileSummary = reading(file, conf) {
    reader =>
      val chunks = (0 until reader.getRowGroups.size).flatMap(chunksOf(reader, _))
      val rows = reader.getRecordCount.toDouble
      val columns =
        chunks.filter(_.getPath.size == 1).groupBy(_.getPath.toDotString).map { case (name, own) =>
          name.toLowerCase(java.util.Locale.ROOT) -> ColumnStatistics.combine(own.map(column), rows)
        }
      FileSummary(rows, columns)
  }

  /** Footers seldom count distinct values, but a dictionary's size comes close. */
  private def column(chunk: ColumnChunkMetaData): ColumnStatistics = {
    val rows = chunk.getValueCount.toDouble.max(1)
    val ends = Shim.when[(Any, Any)](chunk.getStatistics.hasNonNullValue)(
      (chunk.getStatistics.genericGetMin, chunk.getStatistics.genericGetMax))
    val range = ends.collect {
      case (min: Integer, max: Integer) => (min.doubleValue, max.doubleValue)
      case (min: java.lang.Long, max: java.lang.Long) => (min.doubleValue, max.doubleValue)
    }
    val length = ends.collect { case (min: Binary, max: Binary) => (min.length + max.length) / 2.0 }
    val isCoded = Option(chunk.getEncodingStats).exists(!_.hasNonDictionaryEncodedPages)
    val dictionary = chunk.getFirstDataPageOffset - chunk.getStartingPos - HeaderBytes
    val domain = if (isCoded && dictionary > 0) dictionary / (length.getOrElse(0.0) + 4) else rows
    val width = length.fold(8.0)(8 + _.max(chunk.getTotalUncompressedSize / rows))
    ColumnStatistics(domain.max(1), rows, width, range)
  }

}
