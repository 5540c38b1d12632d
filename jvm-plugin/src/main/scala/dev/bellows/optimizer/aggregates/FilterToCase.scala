package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.catalyst.expressions.{CaseWhen, Expression, SubqueryExpression}
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, LogicalPlan}
import org.apache.spark.sql.catalyst.trees.TreePattern.AGGREGATE

import dev.bellows.analysis.Observed
import dev.bellows.catalyst.AggregateProperties
import dev.bellows.optimizer.OptimizerRule

/**
 * Moves an aggregate's `FILTER` into its arguments. Every way of writing a conditional aggregate
 * then has the same form, and a `DISTINCT` function needs no `Expand` for its filter.
 * {{{
 *   sum(x) FILTER (WHERE p)    =>  sum(CASE WHEN p THEN x END)
 *   count(*) FILTER (WHERE p)  =>  count(CASE WHEN p THEN 1 END)
 * }}}
 * The rewrite would be unsound for a function that does not ignore nulls: `first` would see the
 * nulls that the `CASE` adds.
 */
private[bellows] object FilterToCase
    extends OptimizerRule[LogicalPlan]("Moves an aggregate's `FILTER` into its arguments.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan =
    Observed.transformDown(plan, _.containsPattern(AGGREGATE))(!_.isExact) {
      case node: Aggregate if !node.isStreaming =>
        val calls = Regrouping.callsIn(node.aggregateExpressions)
        // Spark expands the rows once for each list of `DISTINCT` arguments, whatever the filters.
        // Calls that share an expansion would stop sharing it if their arguments changed.
        def sharesExpansion(call: AggregateExpression) = calls.exists { other =>
          other.isDistinct && !other.semanticEquals(call) &&
          other.aggregateFunction.children.corresponds(call.aggregateFunction.children)(
            _.semanticEquals(_))
        }
        def canChangeDistinct(call: AggregateExpression) =
          !sharesExpansion(call) && Regrouping.allowsChangingDistinct(calls)
        node.transformExpressions {
          case call: AggregateExpression
              if call.filter.exists(!FilterByGroup.readsOnlyKeys(_, node)) &&
                (!call.isDistinct || canChangeDistinct(call)) =>
            withFilterInArguments(call).getOrElse(call)
        }
    }

  /** The call with its filter moved into its arguments, or `None` if that is not possible. */
  def withFilterInArguments(call: AggregateExpression): Option[AggregateExpression] = {
    val function = call.aggregateFunction
    // Each argument gets a copy of the filter, and a subquery must not be duplicated.
    def canCopy(filter: Expression) =
      function.children.length == 1 || !SubqueryExpression.hasSubquery(filter)
    call.filter.filter(AggregateProperties.ignoresNulls(function) && canCopy(_)).map { filter =>
      val guarded = function.mapChildren(argument => CaseWhen(Seq(filter -> argument)))
      call.copy(aggregateFunction = guarded.asInstanceOf[AggregateFunction], filter = None)
    }
  }
}
