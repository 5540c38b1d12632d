package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.expressions.{Alias, Attribute, Expression, UnsafeRow}
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.adaptive.{LogicalQueryStage, ShuffleQueryStageExec}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.types.{BinaryType, DataType, DecimalType, StringType}

import dev.bellows.catalyst.ColumnSelection
import dev.bellows.scan.{ScanProvider, TableBound, TableStatistics}

/**
 * Proven upper bounds on a plan's row count and on its size as `UnsafeRow`s. A rule uses a bound
 * where an estimate that is too low could make the query fail.
 */
private[bellows] final case class SizeBound(rows: Double, bytes: Double)

private[bellows] object SizeBound {

  /**
   * The table or finished stage that `plan` reads, if `plan` only drops rows and columns from it. A
   * bound on that source is then a bound on `plan`.
   */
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

  /**
   * The most bytes that an `UnsafeRow` takes besides its variable-width values. The row has a null
   * bitmap and an 8-byte slot for each field. A wide decimal adds 16 bytes, and a variable-width
   * value adds up to 7 bytes of padding.
   */
  private def fixedBytes(types: Seq[DataType]): Double =
    UnsafeRow.calculateBitSetWidthInBytes(types.length) + types.map {
      case dataType if UnsafeRow.isFixedLength(dataType) => 8.0
      case _: DecimalType => 24.0
      case _ => 15.0
    }.sum

  private def hasFixedSize(dataType: DataType) =
    UnsafeRow.isFixedLength(dataType) || dataType.isInstanceOf[DecimalType]

  private def ofStage(plan: SparkPlan): Option[SizeBound] = plan match {
    case stage: ShuffleQueryStageExec if stage.isMaterialized =>
      val measured = stage.getRuntimeStatistics
      measured.rowCount.map(rows => SizeBound(rows.toDouble, measured.sizeInBytes.toDouble))
    // A final aggregate outputs no more rows than it reads. Of its variable-width columns, only the
    // grouping keys are known to be no larger than in its input.
    case aggregate: BaseAggregateExec if aggregate.groupingExpressions.nonEmpty =>
      val variableWidth =
        aggregate.resultExpressions.filterNot(column => hasFixedSize(column.dataType))
      val values: Seq[Expression] = variableWidth.map {
        case Alias(value, _) => value
        case column => column
      }
      val keys = aggregate.groupingExpressions.map(_.toAttribute)
      val areKeys =
        values.distinct == values && values.forall(value => keys.exists(_.semanticEquals(value)))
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
