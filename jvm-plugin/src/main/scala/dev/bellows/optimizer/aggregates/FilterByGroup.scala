package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression
import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, LogicalPlan}
import org.apache.spark.sql.catalyst.trees.TreePattern.AGGREGATE

import dev.bellows.analysis.Observed
import dev.bellows.catalyst.{AggregateProperties, EqualValues}
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.serde.CanThrow

/**
 * Decides a filter that reads only grouping keys once for each group, and not for each row.
 * {{{
 *   sum(x) FILTER (WHERE k > 0)    =>  CASE WHEN k > 0 THEN sum(x) END
 *   count(x) FILTER (WHERE k > 0)  =>  CASE WHEN k > 0 THEN count(x) ELSE 0 END
 * }}}
 * The function then sees the rows of every group, which is unsound if it can raise on them.
 */
private[bellows] object FilterByGroup
    extends OptimizerRule[LogicalPlan]("Decides a `FILTER` on grouping keys once for each group.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan =
    Observed.transformDown(plan, _.containsPattern(AGGREGATE))(!_.isExact) {
      case node: Aggregate if !node.isStreaming =>
        node.transformExpressionsUp {
          case call: AggregateExpression
              if call.filter.exists(isOfKeys(_, node)) && isSafe(call, node) =>
            val ofNoRows = call.aggregateFunction.defaultResult
            val whole = call.copy(filter = None, resultId = NamedExpression.newExprId)
            CaseWhen(Seq(call.filter.get -> whole), ofNoRows)
        }
    }

  /** Whether a filter is the same on all of a group's rows. A group holds both of a float's zeros. */
  def isOfKeys(filter: Expression, node: Aggregate): Boolean = {
    def isKey(column: Attribute) =
      node.groupingExpressions.exists(_.semanticEquals(column)) && EqualValues.areIdentical(
        column.dataType)
    filter.references.nonEmpty && filter.references.forall(isKey) &&
    !SubqueryExpression.hasSubquery(filter)
  }

  private def isSafe(call: AggregateExpression, node: Aggregate): Boolean =
    AggregateProperties.cannotOverflow(call.aggregateFunction) &&
      (!call.isDistinct || Regrouping.allowsChangingDistinct(
        Regrouping.callsIn(node.aggregateExpressions))) &&
      !CanThrow(call.aggregateFunction.children, conf)
}
