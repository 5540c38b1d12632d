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
 * Rewrites the second aggregate of a `PIVOT` as conditional aggregates, which the JIT can compile.
 * {{{
 *   Project a[0], a[1]                          Aggregate max(CASE WHEN c = 7 THEN x END),
 *     Aggregate pivotfirst(c, x, 7, 8) AS a  =>           max(CASE WHEN c = 8 THEN x END)
 * }}}
 * The pivot's first aggregate leaves one row in each group for each value of `c`, so `max` only
 * picks that row. The `=` must match the values that `PivotFirst` does, so the rule leaves alone
 * pivot columns that are floating-point, collated, binary or nested.
 */
private[bellows] object PivotToCase
    extends OptimizerRule[LogicalPlan]("Spells a `PIVOT` as conditional aggregates.") {

  /** Each row is compared with every pivot value, which is too slow if there are many. */
  private final val MaxValues = 64

  /** For each array that a `PivotFirst` returned, the columns that replace its elements. */
  private type Cells = Map[ExprId, Seq[NamedExpression]]

  override protected def rewrite(plan: LogicalPlan): LogicalPlan =
    Observed.transformDown(plan, _.containsPattern(AGGREGATE))(!_.isExact) {
      case project: Project if !project.isStreaming =>
        withoutArrays(project.child).flatMap(readingCells(project, _)).getOrElse(project)
      // If the projection reads only one element, Spark has merged it into the aggregate.
      case aggregate: Aggregate if !aggregate.isStreaming =>
        aggregate.transformExpressions {
          case GetArrayItem(Pivot(pivot), IntegerLiteral(index), _) =>
            cell(pivot, pivot.pivotColumnValues(index))
        }
    }

  /** Rewrites a pivot's aggregate, and any filters above it, to output a column for each cell. */
  private def withoutArrays(plan: LogicalPlan): Option[(LogicalPlan, Cells)] = plan match {
    case filter: Filter =>
      for (input <- withoutArrays(filter.child); node <- readingCells(filter, input))
        yield (node, input._2)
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

  /**
   * Rewrites `node` to read cells from a new child, or returns `None` if it needs a whole array.
   */
  private def readingCells(node: LogicalPlan, input: (LogicalPlan, Cells)): Option[LogicalPlan] = {
    val (child, cells) = input
    val rewritten = node.withNewChildren(Seq(child)).transformExpressions {
      case GetArrayItem(array: Attribute, IntegerLiteral(index), _)
          if cells.contains(array.exprId) =>
        cells(array.exprId)(index).toAttribute
    }
    Some(rewritten).filter(_.missingInput.isEmpty)
  }

  private def cell(pivot: PivotFirst, value: Any): Expression = {
    val column = pivot.pivotColumn
    val matches =
      if (value == null) IsNull(column) else EqualTo(column, Literal(value, column.dataType))
    Max(CaseWhen(Seq(matches -> pivot.valueColumn))).toAggregateExpression()
  }

  /** Matches a `PivotFirst` call, without `DISTINCT` or `FILTER`, that this rule can rewrite. */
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
