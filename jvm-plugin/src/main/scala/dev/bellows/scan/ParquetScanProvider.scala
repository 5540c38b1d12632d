package dev.bellows.scan

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.datasources.{FileFormat, HadoopFsRelation, LogicalRelation}
import org.apache.spark.sql.execution.datasources.parquet.{
  ParquetFileFormat,
  ParquetOptions,
  ParquetUtils
}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.StructField

import dev.bellows.proto

/** Provides native scans and statistics for tables in Spark's built-in Parquet format. */
private[scan] object ParquetScanProvider extends FileScanProvider {
  override protected def supportsFormat(format: FileFormat): Boolean =
    isSparkParquet(format) || format.isInstanceOf[FallbackParquetFormat]

  private def isSparkParquet(format: FileFormat) = format.getClass == classOf[ParquetFileFormat]

  override protected def configure(
      spec: proto.Scan.Builder,
      relation: HadoopFsRelation,
      conf: SQLConf): Unit = {
    val options = new ParquetOptions(relation.options, conf)
    val settings = new ParquetReadSettings(relation, conf)
    spec
      .setFormat(proto.Scan.Format.PARQUET)
      .setHostReads(settings.requiresSparkReader)
      .setIgnoresStatistics(!settings.usesStatistics)
      .putOptions("datetimeRebaseMode", options.datetimeRebaseModeInRead)
      .putOptions("int96RebaseMode", options.int96RebaseModeInRead)
  }

  override protected def identifyColumn(
      column: proto.ScanColumn.Builder,
      field: StructField,
      conf: SQLConf): Unit = {
    if (conf.parquetFieldIdReadEnabled && ParquetUtils.hasFieldId(field))
      column.setFieldId(ParquetUtils.getFieldId(field))
    column.setIsRowIndex(field.name == ParquetFileFormat.ROW_INDEX_TEMPORARY_COLUMN_NAME)
  }

  override protected def pushesDownFilters(conf: SQLConf): Boolean = conf.parquetFilterPushDown

  override protected def fallbackFormat: FileFormat = new FallbackParquetFormat

  override def statistics(plan: LogicalPlan): Option[TableStatistics] = plan match {
    case table: LogicalRelation if !table.isStreaming =>
      Some(table.relation).collect {
        case files: HadoopFsRelation if files.fileFormat.isInstanceOf[ParquetFileFormat] =>
          // When columns are matched by field id, a name does not identify a column in the file.
          val metadataIsExact =
            isSparkParquet(files.fileFormat) && !table.conf.parquetFieldIdReadEnabled
          new FileTableStatistics(table, files, ParquetFooters, metadataIsExact)
      }
    case _ => None
  }
}
