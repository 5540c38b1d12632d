package dev.bellows.plan

import org.apache.spark.sql.bellows.QueryAccess
import org.apache.spark.sql.catalyst.expressions.{And, Attribute, Expression, Literal}
import org.apache.spark.sql.catalyst.plans.physical.SinglePartition
import org.apache.spark.sql.catalyst.util.ResolveDefaultColumns
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.execution.datasources.parquet.{
  ParquetFileFormat,
  ParquetOptions,
  ParquetUtils
}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{ArrayType, MapType, StructField, StructType}

import dev.bellows.boundary.{Packed, ProtoTypes}
import dev.bellows.proto

/** Writes Parquet scans, and leaves the files to Spark's reader under a setting that changes what is read. */
private[bellows] object Scans {
  def write(scan: FileSourceScanExec, writer: PlanWriter): Written = {
    val filters = scan.dataFilters.reduceOption(And).toSeq.flatMap(Operators.conjuncts)
    def areNative(some: Seq[Expression]) =
      some.reduceOption(And).forall(isNative(_, scan.output, writer.conf))
    // A later filter must not drop a row on which one that only Spark can evaluate would raise.
    val native = if (areNative(filters)) filters else filters.takeWhile(one => areNative(Seq(one)))
    val pushable = if (writer.conf.parquetFilterPushDown) filters else Nil
    write(scan, Filters(native, pushable.filter(isPushed), guarding(pushable, writer.conf)), writer)
  }

  /** The conjuncts that Spark may skip data by, and that come after one that can throw. */
  def guarding(conjuncts: Seq[Expression], conf: SQLConf): Seq[Expression] =
    conjuncts
      .dropWhile(one => isPushed(one) || !DryWriter.mayRaise(Seq(one), conf))
      .filter(isPushed)

  /** As `ParquetScan` in `plan.proto` describes them. */
  final case class Filters(
      all: Seq[Expression] = Nil,
      pushed: Seq[Expression] = Nil,
      guarding: Seq[Expression] = Nil)

  /** Spark puts a scalar subquery's value in its place first. */
  private def isPushed(filter: Expression): Boolean =
    QueryAccess.isSourceFilter(filter.transformDown {
      case result if Operands.isSubqueryResult(result) => Literal.default(result.dataType)
    })

  /** The operator above applies the filters again, so a scan can run with any of them or none. */
  def write(scan: FileSourceScanExec, filters: Filters, writer: PlanWriter): Written = {
    check(scan)
    val options = new ParquetOptions(scan.relation.options, writer.conf)
    val settings = new ReadSettings(scan.relation, writer.conf)
    // A file's metadata is as constant as its partition values, and follows them.
    val partitions = scan.output.drop(scan.requiredSchema.length)
    val written = writer.add(Nil, scan.output, scan.output) { (operator, exprs) =>
      val spec = proto.ParquetScan.newBuilder
        .setHostReads(settings.onlySparkReads)
        .setIgnoresStatistics(!settings.usesStatistics)
        .setCaseSensitive(writer.conf.caseSensitiveAnalysis)
        .putOptions("datetimeRebaseMode", options.datetimeRebaseModeInRead)
        .putOptions("int96RebaseMode", options.int96RebaseModeInRead)
      val defaults = ResolveDefaultColumns.getExistenceDefaultValues(scan.requiredSchema)
      for ((field, default) <- scan.requiredSchema.zip(defaults)) {
        spec.addColumns(
          column(field, writer.conf)
            .setType(ExprWriter.typeOf(field.dataType))
            .setDefault(ProtoTypes.value(default, field.dataType))
            .setIsRowIndex(field.name == ParquetFileFormat.ROW_INDEX_TEMPORARY_COLUMN_NAME))
      }
      partitions.foreach(column => spec.addPartitionTypes(ExprWriter.typeOf(column.dataType)))
      spec.addAllFilters(exprs.all(filters.all)).addAllPushedFilters(exprs.all(filters.pushed))
      operator.setParquetScan(spec.addAllGuardingFilters(exprs.all(filters.guarding)))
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

  private def column(field: StructField, conf: SQLConf): proto.ScanColumn.Builder = {
    val written = proto.ScanColumn.newBuilder.setName(field.name)
    if (conf.parquetFieldIdReadEnabled && ParquetUtils.hasFieldId(field))
      written.setFieldId(ParquetUtils.getFieldId(field))
    val children = Packed.stored(field.dataType) match {
      case struct: StructType => struct
      case ArrayType(element, _) => Seq(StructField("", element))
      case MapType(key, value, _) => Seq(StructField("", key), StructField("", value))
      case _ => Nil
    }
    children.foreach(child => written.addChildren(column(child, conf)))
    written
  }

  private def check(scan: FileSourceScanExec): Unit = {
    val format = scan.relation.fileFormat
    // A subclass, such as Delta's, reads more than the files' rows.
    val isStock = format.getClass == classOf[ParquetFileFormat] || format.isInstanceOf[LeanParquet]
    Unsupported.when(!isStock, s"no native reader for $format")
    // Spark then joins the files' partitions into one as it runs the scan.
    Unsupported.when(scan.outputPartitioning == SinglePartition, "it must run as a single task")
  }
}
