package dev.bellows.write

import org.apache.hadoop.conf.Configuration
import org.apache.parquet.column.ParquetProperties._
import org.apache.parquet.hadoop.{ParquetOutputFormat, ParquetWriter}
import org.apache.parquet.hadoop.ParquetOutputFormat._
import org.apache.parquet.hadoop.metadata.CompressionCodecName
import org.apache.spark.sql.execution.datasources.parquet.ParquetWriteSupport

/** The `parquet.*` Hadoop settings that a native write supports. */
private[bellows] final class ParquetWriteSettings(conf: Configuration) {
  val codec: CompressionCodecName = CompressionCodecName.fromConf(conf.get(COMPRESSION))
  val zstdLevel: Int = conf.getInt(ParquetWriteSettings.ZstdLevel, 3)
  val rowGroupBytes: Long = getLongBlockSize(conf)
  val pageBytes: Int = getPageSize(conf)
  val pageRows: Int = conf.getInt(PAGE_ROW_COUNT_LIMIT, DEFAULT_PAGE_ROW_COUNT_LIMIT)
  val dictionaryBytes: Int = if (getEnableDictionary(conf)) getDictionaryPageSize(conf) else 0
  val maxPadding: Int = conf.getInt(MAX_PADDING_BYTES, ParquetWriter.MAX_PADDING_SIZE_DEFAULT)
  val hasChecksums: Boolean = ParquetOutputFormat.getPageWriteChecksumEnabled(conf)

  val columnIndexTruncateLength: Int =
    conf.getInt(COLUMN_INDEX_TRUNCATE_LENGTH, DEFAULT_COLUMN_INDEX_TRUNCATE_LENGTH)

  val statisticsTruncateLength: Int =
    conf.getInt(STATISTICS_TRUNCATE_LENGTH, DEFAULT_STATISTICS_TRUNCATE_LENGTH)

  /** Whether Parquet's own writer would accept these values without throwing. */
  def areValid: Boolean =
    rowGroupBytes > 0 && pageBytes > 0 && pageRows > 0 && dictionaryBytes >= 0 &&
      columnIndexTruncateLength > 0 && statisticsTruncateLength > 0
}

private[bellows] object ParquetWriteSettings {
  val ZstdLevel = "parquet.compression.codec.zstd.level"

  private val Supported = Set(
    COMPRESSION,
    ZstdLevel,
    BLOCK_SIZE,
    PAGE_SIZE,
    PAGE_ROW_COUNT_LIMIT,
    ENABLE_DICTIONARY,
    DICTIONARY_PAGE_SIZE,
    MAX_PADDING_BYTES,
    PAGE_WRITE_CHECKSUM_ENABLED,
    COLUMN_INDEX_TRUNCATE_LENGTH,
    STATISTICS_TRUNCATE_LENGTH
  )

  /**
   * Settings for readers and for the output committer, which do not affect how a file is written.
   */
  private val Irrelevant = "parquet\\.(filter|read|hadoop\\.vectored|summary|enable\\.summary).*".r

  /** The values of other settings that ask for what a native write does anyway. */
  private val DefaultValues = Set(
    WRITE_SUPPORT_CLASS -> classOf[ParquetWriteSupport].getName,
    WRITER_VERSION -> "v1",
    WRITER_VERSION -> "PARQUET_1_0")

  /** Finds a `parquet.*` setting in `conf` that only Spark's writer supports. */
  def firstUnsupported(conf: Configuration): Option[String] =
    conf.getValByRegex("^parquet\\.").keySet.toArray(Array.empty[String]).sorted.find { key =>
      !Supported(key) && !DefaultValues(key -> conf.get(key)) &&
      !Irrelevant.pattern.matcher(key).matches
    }
}
