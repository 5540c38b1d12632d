package dev.bellows.scan

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.datasources.PartitionedFile
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.sources.Filter
import org.apache.spark.sql.types.{StructField, StructType}

/**
 * Spark's Parquet format or a subclass of it, for the files that the native reader does not
 * support. Every native scan prepares this reader, and doing so broadcasts the Hadoop
 * configuration. This wrapper only makes that broadcast cheaper.
 */
private[bellows] final class FallbackParquetFormat(private val original: ParquetFileFormat)
    extends ParquetFileFormat {
  override def buildReaderWithPartitionValues(
      sparkSession: SparkSession,
      dataSchema: StructType,
      partitionSchema: StructType,
      requiredSchema: StructType,
      filters: Seq[Filter],
      options: Map[String, String],
      hadoopConf: Configuration): PartitionedFile => Iterator[InternalRow] =
    original.buildReaderWithPartitionValues(
      sparkSession,
      dataSchema,
      partitionSchema,
      requiredSchema,
      filters,
      options,
      new CompactConfiguration(hadoopConf))

  override def isSplitable(
      session: SparkSession,
      options: Map[String, String],
      path: Path): Boolean =
    original.isSplitable(session, options, path)

  override def metadataSchemaFields: Seq[StructField] = original.metadataSchemaFields

  override def fileConstantMetadataExtractors: Map[String, PartitionedFile => Any] =
    original.fileConstantMetadataExtractors

  // Spark reuses an exchange only between scans whose formats are equal.
  override def equals(other: Any): Boolean = other match {
    case format: AnyRef => original == FallbackParquetFormat.unwrap(format)
    case _ => false
  }

  override def hashCode: Int = original.hashCode
}

private[bellows] object FallbackParquetFormat {
  def unwrap(format: AnyRef): AnyRef = format match {
    case wrapper: FallbackParquetFormat => wrapper.original
    case _ => format
  }
}
