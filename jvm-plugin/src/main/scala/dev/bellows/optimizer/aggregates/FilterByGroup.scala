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
 * Evaluates a `FILTER` that reads only grouping keys once for each group, instead of for each row.
 * {{{
 *   sum(x) FILTER (WHERE k > 0)    =>  CASE WHEN k > 0 THEN sum(x) END
 *   count(x) FILTER (WHERE k > 0)  =>  CASE WHEN k > 0 THEN count(x) ELSE 0 END
 * }}}
 * The function then sees the rows of every group, including those that the filter rejected. That
 * would be unsound if the function could overflow, or its arguments could throw.
 */
private[bellows] object FilterByGroup
    extends OptimizerRule[LogicalPlan]("Decides a `FILTER` on grouping keys once for each group.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan =
    Observed.transformDown(plan, _.containsPattern(AGGREGATE))(!_.isExact) {
      case node: Aggregate if !node.isStreaming =>
        node.transformExpressionsUp {
          case call: AggregateExpression
              if call.filter.exists(readsOnlyKeys(_, node)) && isSafe(call, node) =>
            val emptyResult = call.aggregateFunction.defaultResult
            val unfiltered = call.copy(filter = None, resultId = NamedExpression.newExprId)
            CaseWhen(Seq(call.filter.get -> unfiltered), emptyResult)
        }
    }

  /**
   * Whether a filter reads only grouping keys, and so has one value for all the rows of a group.
   * Keys whose equal values can differ do not count: one group holds both `0.0` and `-0.0`.
   */
  def readsOnlyKeys(filter: Expression, node: Aggregate): Boolean = {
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
