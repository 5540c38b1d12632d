package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet, Literal}
import org.apache.spark.sql.execution.{ExpandExec, SparkPlan}
import org.apache.spark.sql.execution.aggregate.HashAggregateExec

import dev.bellows.catalyst.EqualValues
import dev.bellows.optimizer.OptimizerRule

/**
 * Groups a task's rows by all the keys before they are copied for each grouping set, so that only
 * the groups are copied. It adds no shuffle.
 * {{{
 *   partial sum(x) by (a, b, set) <- Expand(x, a, b, set) <- t
 *     =>  merge sum by (a, b, set) <- Expand(a, b, set, sum) <- partial sum(x) by (a, b) <- t
 * }}}
 * Values are added in another order, which is unsound if a total can overflow or is rounded.
 */
private[bellows] object GroupBeforeExpand
    extends OptimizerRule[SparkPlan](
      "Groups rows before a `ROLLUP`, `CUBE` or grouping sets copy them.") {

  override protected def rewrite(plan: SparkPlan): SparkPlan = plan.transformUp {
    case node: HashAggregateExec if Regrouping.canBeDivided(node) =>
      Some(node.child).collect { case e: ExpandExec => e }.flatMap(divided(node, _)).getOrElse(node)
  }

  private def divided(node: HashAggregateExec, expand: ExpandExec): Option[SparkPlan] = {
    def placesOf(columns: AttributeSet) =
      expand.output.indices.filter(place => columns.contains(expand.output(place)))
    val (calls, kept) =
      (node.aggregateExpressions, placesOf(AttributeSet(node.groupingExpressions)))
    val sets = expand.projections.map(projection => kept.map(projection))
    val keys = AttributeSet(sets.flatten).toSeq
    val argumentsPassThrough = placesOf(AttributeSet(calls)).forall(place =>
      expand.projections.forall(_(place).semanticEquals(expand.output(place))))
    val onlyCopies =
      sets.flatten.forall(value => value.isInstanceOf[Attribute] || value.isInstanceOf[Literal])
    // Otherwise there may be many more groups of all the keys than the query asks for.
    val oneSetHasEveryKey = sets.exists(AttributeSet(_).size == keys.length)
    val applies = sets.length > 1 && keys.nonEmpty && argumentsPassThrough && onlyCopies &&
      oneSetHasEveryKey && keys.forall(key => EqualValues.areIdentical(key.dataType))
    Shim.when(applies)(Regrouping.divided(node, keys, expand.child) { (groups, buffers) =>
      ExpandExec(sets.map(_ ++ buffers), kept.map(expand.output) ++ buffers, groups)
    })
  }
}
