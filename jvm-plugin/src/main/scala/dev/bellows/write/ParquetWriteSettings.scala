package dev.bellows.write

import org.apache.hadoop.conf.Configuration
import org.apache.parquet.column.ParquetProperties._
import org.apache.parquet.hadoop.{ParquetOutputFormat, ParquetWriter}
import org.apache.parquet.hadoop.ParquetOutputFormat._
import org.apache.parquet.hadoop.metadata.CompressionCodecName

/** Parquet's own settings, as far as a native write honours them. */
private[write] final class ParquetWriteSettings(conf: Configuration) {
  val codec: CompressionCodecName = CompressionCodecName.fromConf(conf.get(COMPRESSION))
  val zstdLevel: Int = conf.getInt(ParquetWriteSettings.ZstdLevel, 3)
  val groupBytes: Long = getLongBlockSize(conf)
  val pageBytes: Int = getPageSize(conf)
  val pageRows: Int = conf.getInt(PAGE_ROW_COUNT_LIMIT, DEFAULT_PAGE_ROW_COUNT_LIMIT)
  val dictionaryBytes: Int = if (getEnableDictionary(conf)) getDictionaryPageSize(conf) else 0
  val maxPadding: Int = conf.getInt(MAX_PADDING_BYTES, ParquetWriter.MAX_PADDING_SIZE_DEFAULT)
  val hasChecksums: Boolean = ParquetOutputFormat.getPageWriteChecksumEnabled(conf)

  val indexedLength: Int =
    conf.getInt(COLUMN_INDEX_TRUNCATE_LENGTH, DEFAULT_COLUMN_INDEX_TRUNCATE_LENGTH)

  val statisticsLength: Int =
    conf.getInt(STATISTICS_TRUNCATE_LENGTH, DEFAULT_STATISTICS_TRUNCATE_LENGTH)

  /** Whether Parquet's writer would take these, and not raise. */
  def areSound: Boolean =
    groupBytes > 0 && pageBytes > 0 && pageRows > 0 && dictionaryBytes >= 0 &&
      indexedLength > 0 && statisticsLength > 0
}

private[write] object ParquetWriteSettings {
  private val ZstdLevel = "parquet.compression.codec.zstd.level"

  private val Honoured = Set(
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

  /** Those of readers and of the committer. */
  private val Irrelevant = "parquet\\.(filter|read|hadoop\\.vectored|summary|enable\\.summary).*".r

  /** A setting that only Spark's writer honours. */
  def unknown(conf: Configuration): Option[String] =
    conf.getValByRegex("^parquet\\.").keySet.toArray(Array.empty[String]).sorted.find { key =>
      !Honoured(key) && !Irrelevant.pattern.matcher(key).matches
    }
}
