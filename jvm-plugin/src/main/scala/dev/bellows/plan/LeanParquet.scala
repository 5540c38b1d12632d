package dev.bellows.plan

import java.io.DataOutput

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.io.{Text, WritableUtils}
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.execution.datasources.PartitionedFile
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.sources.Filter
import org.apache.spark.sql.types.StructType

/**
 * Spark's reader, which every native scan prepares for the files that it cannot open. Preparing it
 * broadcasts Hadoop's settings, and Hadoop starts a gzip stream for each to say where it came from.
 * This leaves that out.
 */
private[bellows] final class LeanParquet extends ParquetFileFormat {
  override def buildReaderWithPartitionValues(
      sparkSession: SparkSession,
      dataSchema: StructType,
      partitionSchema: StructType,
      requiredSchema: StructType,
      filters: Seq[Filter],
      options: Map[String, String],
      hadoopConf: Configuration): PartitionedFile => Iterator[InternalRow] =
    super.buildReaderWithPartitionValues(
      sparkSession,
      dataSchema,
      partitionSchema,
      requiredSchema,
      filters,
      options,
      new LeanParquet.WithoutSources(hadoopConf))
}

private[bellows] object LeanParquet {
  def apply(scan: FileSourceScanExec): FileSourceScanExec = {
    val relation = scan.relation.copy(fileFormat = new LeanParquet)(scan.relation.sparkSession)
    val lean = scan.copy(relation = relation)
    lean.copyTagsFrom(scan)
    lean
  }

  final class WithoutSources(settings: Configuration) extends Configuration(settings) {
    override def write(out: DataOutput): Unit = {
      val all = getProps
      WritableUtils.writeVInt(out, all.size)
      all.forEach { (key, value) =>
        Seq(key, value).foreach(text => Text.writeString(out, text.toString))
        WritableUtils.writeCompressedStringArray(out, null)
      }
    }
  }
}
