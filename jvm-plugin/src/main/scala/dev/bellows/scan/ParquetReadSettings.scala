package dev.bellows.scan

import org.apache.parquet.hadoop.ParquetInputFormat._
import org.apache.spark.sql.execution.datasources.HadoopFsRelation
import org.apache.spark.sql.internal.SQLConf

/** The settings of Spark and of Parquet's own library that change what a scan reads or checks. */
private[scan] final class ParquetReadSettings(relation: HadoopFsRelation, conf: SQLConf) {

  /** In the order in which Spark layers them, but without copying all of Hadoop's settings. */
  private def get(key: String): Option[String] =
    relation.options
      .get(key)
      .orElse(Option(conf.getConfString(key, null)))
      .orElse(Option(relation.sparkSession.sparkContext.hadoopConfiguration.get(key)))

  private def is(value: Boolean)(key: String) =
    get(key).exists(_.trim.equalsIgnoreCase(value.toString))

  /** Users switch off any of these to read files whose statistics are wrong. */
  def usesStatistics: Boolean =
    conf.parquetFilterPushDown && conf.parquetFilterPushDownDate &&
      conf.parquetFilterPushDownTimestamp && conf.parquetFilterPushDownDecimal &&
      conf.parquetFilterPushDownInFilterThreshold > 0 &&
      !Seq(STATS_FILTERING_ENABLED, COLUMN_INDEX_FILTERING_ENABLED).exists(is(false))

  /**
   * Spark's non-vectorised reader converts some values differently.
   * Only Parquet's library verifies pages' checksums, decrypts columns and applies filters of its own.
   */
  def onlySparkReads: Boolean =
    conf.isParquetINT96TimestampConversion || !conf.parquetVectorizedReaderEnabled ||
      is(true)(PAGE_VERIFY_CHECKSUM_ENABLED) ||
      Seq("parquet.crypto.factory.class", FILTER_PREDICATE).exists(get(_).isDefined)
}
