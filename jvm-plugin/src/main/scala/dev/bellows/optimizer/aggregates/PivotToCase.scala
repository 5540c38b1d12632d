package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.{AggregateExpression, Max, PivotFirst}
import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, Filter, LogicalPlan, Project}
import org.apache.spark.sql.catalyst.trees.TreePattern.AGGREGATE
import org.apache.spark.sql.types.BinaryType

import dev.bellows.analysis.Observed
import dev.bellows.catalyst.EqualValues
import dev.bellows.optimizer.OptimizerRule

/**
 * Spells the second step of a `PIVOT` as conditional aggregates, which compile.
 * {{{
 *   Project(a[0], a[1]) <- Aggregate(pivotfirst(c, x, 7, 8) AS a)
 *     =>  Aggregate(max(CASE WHEN c = 7 THEN x END), max(CASE WHEN c = 8 THEN x END))
 * }}}
 * The first step leaves one row for each value of `c`, so `max` only picks it. A row is tested
 * against every value, which is too slow if there are many.
 */
private[bellows] object PivotToCase
    extends OptimizerRule[LogicalPlan]("Spells a `PIVOT` as conditional aggregates.") {
  private final val MaxValues = 64

  /** The columns that stand for each array's elements. */
  private type Cells = Map[ExprId, Seq[NamedExpression]]

  override protected def rewrite(plan: LogicalPlan): LogicalPlan =
    Observed.transformDown(plan, _.containsPattern(AGGREGATE))(!_.isExact) {
      case project: Project if !project.isStreaming =>
        withoutArrays(project.child).flatMap(over(project, _)).getOrElse(project)
      // Spark has folded the projection in, if it reads one element.
      case aggregate: Aggregate if !aggregate.isStreaming =>
        aggregate.transformExpressions {
          case GetArrayItem(Pivot(pivot), IntegerLiteral(index), _) =>
            cell(pivot, pivot.pivotColumnValues(index))
        }
    }

  private def withoutArrays(plan: LogicalPlan): Option[(LogicalPlan, Cells)] = plan match {
    case filter: Filter =>
      for (input <- withoutArrays(filter.child); node <- over(filter, input)) yield (node, input._2)
    case aggregate: Aggregate =>
      val cells: Cells = aggregate.aggregateExpressions.collect {
        case array @ Alias(Pivot(pivot), _) =>
          array.exprId -> pivot.pivotColumnValues.map(value => Alias(cell(pivot, value), "cell")())
      }.toMap
      def columns = aggregate.aggregateExpressions.flatMap(column =>
        cells.getOrElse(column.exprId, Seq(column)))
      if (cells.isEmpty) None else Some((aggregate.copy(aggregateExpressions = columns), cells))
    case _ => None
  }

  /** The node over a new child, unless it needs a whole array. */
  private def over(node: LogicalPlan, input: (LogicalPlan, Cells)): Option[LogicalPlan] = {
    val (child, cells) = input
    val moved = node.withNewChildren(Seq(child)).transformExpressions {
      case GetArrayItem(array: Attribute, IntegerLiteral(index), _)
          if cells.contains(array.exprId) =>
        cells(array.exprId)(index).toAttribute
    }
    Some(moved).filter(_.missingInput.isEmpty)
  }

  private def cell(pivot: PivotFirst, value: Any): Expression = {
    val column = pivot.pivotColumn
    val matches =
      if (value == null) IsNull(column) else EqualTo(column, Literal(value, column.dataType))
    Max(CaseWhen(Seq(matches -> pivot.valueColumn))).toAggregateExpression()
  }

  private object Pivot {
    def unapply(expression: Expression): Option[PivotFirst] = expression match {
      case AggregateExpression(pivot: PivotFirst, _, false, None, _) =>
        val (values, dataType) = (pivot.pivotColumnValues, pivot.pivotColumn.dataType)
        val isComparable = EqualValues.areIdentical(dataType) && dataType != BinaryType
        Some(pivot).filter(_ =>
          isComparable && values.length <= MaxValues && values.distinct == values)
      case _ => None
    }
  }
}
