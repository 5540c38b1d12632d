package dev.bellows.estimate

import scala.util.Try

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.{Alias, Attribute, Expression, UnsafeRow}
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.adaptive.{LogicalQueryStage, ShuffleQueryStageExec}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.types.{BinaryType, DataType, DecimalType, StringType}

import dev.bellows.rules.Picked

/** The most rows that a plan can yield, and their most bytes as `UnsafeRow`s. Neither is a guess. */
private[bellows] final case class SizeBound(rows: Double, bytes: Double)

private[bellows] object SizeBound {

  /** The driver reads the footer of each. */
  private val MaxFiles = 16

  /** The table or finished stage of which a plan only drops rows and columns. */
  def source(plan: LogicalPlan): Option[LogicalPlan] = plan match {
    case Picked(child) => source(child)
    case Filter(_, child) => source(child)
    case Measured(_) | _: LogicalRelation => Some(plan)
    case _ => None
  }

  def apply(source: LogicalPlan, columns: Seq[Attribute]): Option[SizeBound] = source match {
    case stage: LogicalQueryStage => ofStage(stage.physicalPlan)
    case table: LogicalRelation =>
      table.relation match {
        // With field ids, a column's name does not say which of a file's columns is read.
        case files: HadoopFsRelation
            if files.fileFormat.getClass == classOf[ParquetFileFormat] &&
              !table.conf.parquetFieldIdReadEnabled =>
          // A file that cannot be read is left for the scan to report.
          Try(ofTable(files, columns)).toOption.flatten
        case _ => None
      }
    case _ => None
  }

  /** A row's bitmap of nulls, and each field's slot with room for a wide decimal or for padding. */
  private def fixedBytes(types: Seq[DataType]): Double =
    UnsafeRow.calculateBitSetWidthInBytes(types.length) + types.map {
      case own if UnsafeRow.isFixedLength(own) => 8.0
      case _: DecimalType => 24.0
      case _ => 15.0
    }.sum

  private def hasFixedSize(dataType: DataType) =
    UnsafeRow.isFixedLength(dataType) || dataType.isInstanceOf[DecimalType]

  private def ofStage(plan: SparkPlan): Option[SizeBound] = plan match {
    case stage: ShuffleQueryStageExec if stage.isMaterialized =>
      val measured = stage.getRuntimeStatistics
      measured.rowCount.map(rows => SizeBound(rows.toDouble, measured.sizeInBytes.toDouble))
    // A final aggregate yields no more rows than it reads, but only its keys are known to be no longer.
    case aggregate: BaseAggregateExec if aggregate.groupingExpressions.nonEmpty =>
      val long = aggregate.resultExpressions.filterNot(column => hasFixedSize(column.dataType))
      val values: Seq[Expression] = long.map {
        case Alias(value, _) => value
        case column => column
      }
      val keys = aggregate.groupingExpressions.map(_.toAttribute)
      val areKeys =
        values.distinct == values && values.forall(own => keys.exists(_.semanticEquals(own)))
      aggregate.child.collectLeaves().headOption.filter(_ => areKeys).flatMap(ofStage).map {
        input =>
          input.copy(bytes =
            input.bytes + input.rows * fixedBytes(aggregate.output.map(_.dataType)))
      }
    case _ => None
  }

  private def ofTable(table: HadoopFsRelation, columns: Seq[Attribute]): Option[SizeBound] = {
    lazy val conf = table.sparkSession.sessionState.newHadoopConfWithOptions(table.options)
    val files =
      table.location.listFiles(Nil, Nil).flatMap(_.files).map(_.fileStatus).filter(_.getLen > 0)
    val long = columns.filterNot(column => hasFixedSize(column.dataType))
    val areFlat =
      long.forall(own => own.dataType.isInstanceOf[StringType] || own.dataType == BinaryType)
    Shim.when(areFlat && files.length <= MaxFiles) {
      val rows = files.map(Footers(_, conf).rows)
      val values = for ((file, count) <- files.zip(rows); column <- long) yield {
        if (table.partitionSchema.fieldNames.contains(column.name))
          count * file.getPath.toUri.toASCIIString.length
        else Footers.valueBytes(file, column.name, conf)
      }
      SizeBound(rows.sum, rows.sum * fixedBytes(columns.map(_.dataType)) + values.sum)
    }
  }
}
