package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.catalyst.expressions.{CaseWhen, Expression, SubqueryExpression}
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, LogicalPlan}
import org.apache.spark.sql.catalyst.trees.TreePattern.AGGREGATE

import dev.bellows.analysis.Observed
import dev.bellows.catalyst.AggregateProperties
import dev.bellows.optimizer.OptimizerRule

/**
 * Turns an aggregate's `FILTER` into a condition on its arguments, so that every spelling of a
 * conditional aggregate is one, and a `DISTINCT` needs no expansion for its filter.
 * {{{
 *   sum(x) FILTER (WHERE p)    =>  sum(CASE WHEN p THEN x END)
 *   count(*) FILTER (WHERE p)  =>  count(CASE WHEN p THEN 1 END)
 * }}}
 * It is unsound for a function such as `first`, to which a null is a value.
 */
private[bellows] object FilterToCase
    extends OptimizerRule[LogicalPlan]("Moves an aggregate's `FILTER` into its arguments.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan =
    Observed.transformDown(plan, _.containsPattern(AGGREGATE))(!_.isExact) {
      case node: Aggregate if !node.isStreaming =>
        val calls = Regrouping.callsIn(node.aggregateExpressions)
        // Spark expands the rows once for each list of distinct arguments, whatever the filters.
        def sharesExpansion(call: AggregateExpression) = calls.exists { other =>
          other.isDistinct && !other.semanticEquals(call) &&
          other.aggregateFunction.children.corresponds(call.aggregateFunction.children)(
            _.semanticEquals(_))
        }
        node.transformExpressions {
          case call: AggregateExpression
              if call.filter.exists(!FilterByGroup.isOfKeys(_, node)) &&
                (!call.isDistinct || !sharesExpansion(call) && Regrouping.allowsChangingDistinct(
                  calls)) =>
            rewritten(call).getOrElse(call)
        }
    }

  /** The call with no filter, if that can be done. */
  def rewritten(call: AggregateExpression): Option[AggregateExpression] = {
    val function = call.aggregateFunction
    def isRepeatable(filter: Expression) =
      function.children.length == 1 || !SubqueryExpression.hasSubquery(filter)
    call.filter.filter(AggregateProperties.ignoresNulls(function) && isRepeatable(_)).map {
      filter =>
        val guarded = function.mapChildren(argument => CaseWhen(Seq(filter -> argument)))
        call.copy(aggregateFunction = guarded.asInstanceOf[AggregateFunction], filter = None)
    }
  }
}
