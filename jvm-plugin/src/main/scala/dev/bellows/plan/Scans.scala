package dev.bellows.plan

import org.apache.spark.sql.catalyst.FileSourceOptions
import org.apache.spark.sql.catalyst.expressions.{And, Attribute, Expression}
import org.apache.spark.sql.catalyst.util.{CaseInsensitiveMap, ResolveDefaultColumns}
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.execution.datasources.parquet.{
  ParquetFileFormat,
  ParquetOptions,
  ParquetUtils
}
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.proto

/** Writes Parquet scans, and declines those with a feature that changes what is read. */
private[plan] object Scans {
  def write(scan: FileSourceScanExec, writer: PlanWriter): Written = {
    check(scan, writer.conf)
    val options = new ParquetOptions(scan.relation.options, writer.conf)
    val (stored, partitions) = scan.output.splitAt(scan.requiredSchema.length)
    val filters = scan.dataFilters.reduceOption(And).toSeq.flatMap(Operators.conjuncts)
    // A later filter must not drop a row on which one that only Spark can evaluate would raise.
    val native = filters.takeWhile(isNative(_, scan.output, writer.conf))
    val written = writer.add(Nil, scan.output, scan.output) { (operator, exprs) =>
      val spec = proto.ParquetScan.newBuilder
        .setCaseSensitive(writer.conf.caseSensitiveAnalysis)
        .putOptions("datetimeRebaseMode", options.datetimeRebaseModeInRead)
        .putOptions("int96RebaseMode", options.int96RebaseModeInRead)
      for ((column, field) <- stored.zip(scan.requiredSchema)) {
        spec.addColumns(
          proto.ScanColumn.newBuilder
            .setName(field.name)
            .setType(ExprWriter.typeOf(column.dataType)))
      }
      partitions.foreach(column => spec.addPartitionTypes(ExprWriter.typeOf(column.dataType)))
      operator.setParquetScan(spec.addAllFilters(exprs.all(native)))
    }
    writer.reads(written.index, scan)
    written
  }

  private def isNative(filter: Expression, columns: Seq[Attribute], conf: SQLConf): Boolean =
    try {
      val writer = new DryWriter(conf)
      Operators.filter(writer.input(columns), filter, writer)
      writer.validate()
      true
    } catch { case _: Unsupported => false }

  private def check(scan: FileSourceScanExec, conf: SQLConf): Unit = {
    import Unsupported.when
    val (relation, schema) = (scan.relation, scan.requiredSchema)
    // A subclass, such as Delta's, reads more than the files' rows.
    when(
      relation.fileFormat.getClass != classOf[ParquetFileFormat],
      s"no native reader for ${relation.fileFormat}")
    when(scan.stream.isDefined, "the scan is a stream's")
    val hasMetadata = scan.output.length != schema.length + relation.partitionSchema.length ||
      schema.fieldNames.contains(ParquetFileFormat.ROW_INDEX_TEMPORARY_COLUMN_NAME)
    when(hasMetadata, "the scan yields file metadata")
    when(ResolveDefaultColumns.hasExistenceDefaultValues(schema), "a column has a default value")
    when(
      conf.parquetFieldIdReadEnabled && ParquetUtils.hasFieldIds(schema),
      "columns are matched by field id")
    when(
      conf.isParquetINT96TimestampConversion,
      s"${SQLConf.PARQUET_INT96_TIMESTAMP_CONVERSION.key} is on")
    when(
      !conf.parquetVectorizedReaderEnabled,
      s"${SQLConf.PARQUET_VECTORIZED_READER_ENABLED.key} is off")
    when(
      new FileSourceOptions(CaseInsensitiveMap(relation.options)).ignoreCorruptFiles,
      "corrupt files are ignored")
  }
}
