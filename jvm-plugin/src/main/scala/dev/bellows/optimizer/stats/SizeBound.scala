package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.expressions.{Alias, Attribute, Expression, UnsafeRow}
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.adaptive.{LogicalQueryStage, ShuffleQueryStageExec}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.types.{BinaryType, DataType, DecimalType, StringType}

import dev.bellows.catalyst.ColumnSelection
import dev.bellows.scan.{ScanProvider, TableBound, TableStatistics}

/** The most rows that a plan can yield, and their most bytes as `UnsafeRow`s. Neither is a guess. */
private[bellows] final case class SizeBound(rows: Double, bytes: Double)

private[bellows] object SizeBound {

  /** The table or finished stage of which a plan only drops rows and columns. */
  def source(plan: LogicalPlan): Option[LogicalPlan] = plan match {
    case ColumnSelection(child) => source(child)
    case Filter(_, child) => source(child)
    case MaterializedStage(_) => Some(plan)
    case _ => ScanProvider.statistics(plan).map(_ => plan)
  }

  def apply(source: LogicalPlan, columns: Seq[Attribute]): Option[SizeBound] = source match {
    case stage: LogicalQueryStage => ofStage(stage.physicalPlan)
    case table => ScanProvider.statistics(table).flatMap(ofTable(_, columns))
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

  private def ofTable(table: TableStatistics, columns: Seq[Attribute]): Option[SizeBound] = {
    val variableWidth = columns.filterNot(column => hasFixedSize(column.dataType))
    val areFlat = variableWidth.map(_.dataType).forall {
      case _: StringType | BinaryType => true
      case _ => false
    }
    val bound = if (areFlat) table.bound(variableWidth) else None
    bound.map { case TableBound(rows, valueBytes) =>
      SizeBound(rows, rows * fixedBytes(columns.map(_.dataType)) + valueBytes)
    }
  }
}
