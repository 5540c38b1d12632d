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

/** Reads statistics from Parquet footers, and caches them for each version of a file. */
private[scan] object ParquetFooters extends FileMetadata {

  /** A file's summary, and the results of [[valueBytes]] so far. */
  private final class Entry(val summary: FileSummary) {
    val valueBytes = TrieMap.empty[String, Double]
  }

  private val MaxCachedFiles = 1000

  /** The approximate size of a Parquet page header. */
  private val PageHeaderBytes = 14

  /** A file's path, length and modification time. */
  private type FileVersion = (Path, Long, Long)

  /** An LRU cache: the last argument orders the entries by access. */
  private val cache = new JavaLinkedHashMap[FileVersion, Entry](16, 0.75f, true) {
    override def removeEldestEntry(eldest: JavaMap.Entry[FileVersion, Entry]): Boolean =
      size > MaxCachedFiles
  }

  override def summary(file: FileStatus, conf: => Configuration): FileSummary =
    entry(file, conf).summary

  private def entry(file: FileStatus, conf: => Configuration): Entry = {
    val version = (file.getPath, file.getLen, file.getModificationTime)
    Option(cache.synchronized(cache.get(version))).getOrElse {
      val added = new Entry(readSummary(file, conf))
      cache.synchronized(cache.put(version, added))
      added
    }
  }

  override def valueBytes(file: FileStatus, name: String, conf: => Configuration): Double =
    entry(file, conf).valueBytes
      .getOrElseUpdate(name, withReader(file, conf)(valueBytesBound(_, name)))

  /**
   * An upper bound on the total length of a column's values. Each value is either stored in full in
   * a data page, or is no longer than the longest entry in its column chunk's dictionary.
   */
  private def valueBytesBound(reader: ParquetFileReader, name: String): Double =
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
          // There is no bound for prefix-compressed values, or for a missing column's default.
          case _ => Double.PositiveInfinity
        }
      }
      .sum

  private def withReader[T](file: FileStatus, conf: Configuration)(
      use: ParquetFileReader => T): T = {
    val options = HadoopReadOptions.builder(conf, file.getPath).build
    val reader = ParquetFileReader.open(HadoopInputFile.fromStatus(file, conf), options)
    try use(reader)
    finally reader.close()
  }

  private def chunksOf(reader: ParquetFileReader, group: Int): Seq[ColumnChunkMetaData] =
    reader.getRowGroups.get(group).getColumns.toArray(Array.empty[ColumnChunkMetaData]).toSeq

  private def readSummary(file: FileStatus, conf: Configuration): FileSummary =
    withReader(file, conf) { reader =>
      val chunks = (0 until reader.getRowGroups.size).flatMap(chunksOf(reader, _))
      val rows = reader.getRecordCount.toDouble
      val columns =
        chunks.filter(_.getPath.size == 1).groupBy(_.getPath.toDotString).map {
          case (name, columnChunks) =>
            name.toLowerCase(java.util.Locale.ROOT) -> ColumnStatistics
              .combine(columnChunks.map(chunkStatistics), rows)
        }
      FileSummary(rows, columns)
    }

  /**
   * Estimates the statistics of one column chunk. Footers seldom record the number of distinct
   * values, so it is estimated from the size of the dictionary page.
   */
  private def chunkStatistics(chunk: ColumnChunkMetaData): ColumnStatistics = {
    val rows = chunk.getValueCount.toDouble.max(1)
    val minAndMax = Shim.when[(Any, Any)](chunk.getStatistics.hasNonNullValue)(
      (chunk.getStatistics.genericGetMin, chunk.getStatistics.genericGetMax))
    val range = minAndMax.collect {
      case (min: Integer, max: Integer) => (min.doubleValue, max.doubleValue)
      case (min: java.lang.Long, max: java.lang.Long) => (min.doubleValue, max.doubleValue)
    }
    val averageLength = minAndMax.collect { case (min: Binary, max: Binary) =>
      (min.length + max.length) / 2.0
    }
    val isDictionaryEncoded = Option(chunk.getEncodingStats).exists(!_.hasNonDictionaryEncodedPages)
    val dictionaryBytes = chunk.getFirstDataPageOffset - chunk.getStartingPos - PageHeaderBytes
    // A dictionary entry is taken to be 4 bytes, plus the average length for a string.
    val distinctValues =
      if (isDictionaryEncoded && dictionaryBytes > 0)
        dictionaryBytes / (averageLength.getOrElse(0.0) + 4)
      else rows
    // In an `UnsafeRow`, every value has an 8-byte slot, and a string has its bytes as well.
    val width = averageLength.fold(8.0)(8 + _.max(chunk.getTotalUncompressedSize / rows))
    ColumnStatistics(distinctValues.max(1), rows, width, range)
  }
}
