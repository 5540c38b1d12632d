package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet, Literal}
import org.apache.spark.sql.execution.{ExpandExec, SparkPlan}
import org.apache.spark.sql.execution.aggregate.HashAggregateExec

import dev.bellows.catalyst.EqualValues
import dev.bellows.optimizer.OptimizerRule

/**
 * Aggregates each task's rows by all the keys before `Expand` copies them for each grouping set, so
 * that only the groups are copied. The rule adds no shuffle.
 * {{{
 *   HashAggregate partial_sum(x) by a, b, id        HashAggregate merge_sum by a, b, id
 *     Expand x, a, b, id                      =>      Expand a, b, id, sum
 *       t                                               HashAggregate partial_sum(x) by a, b
 *                                                         t
 * }}}
 * Values are then added in a different order, which would be unsound if a sum could overflow or
 * were rounded.
 */
private[bellows] object GroupBeforeExpand
    extends OptimizerRule[SparkPlan](
      "Groups rows before a `ROLLUP`, `CUBE` or grouping sets copy them.") {

  override protected def rewrite(plan: SparkPlan): SparkPlan = plan.transformUp {
    case node: HashAggregateExec if Regrouping.canPreAggregate(node) =>
      Some(node.child)
        .collect { case expand: ExpandExec => expand }
        .flatMap(preAggregate(node, _))
        .getOrElse(node)
  }

  private def preAggregate(node: HashAggregateExec, expand: ExpandExec): Option[SparkPlan] = {
    def ordinalsOf(columns: AttributeSet) =
      expand.output.indices.filter(ordinal => columns.contains(expand.output(ordinal)))
    val calls = node.aggregateExpressions
    val keyOrdinals = ordinalsOf(AttributeSet(node.groupingExpressions))
    val groupingSets = expand.projections.map(projection => keyOrdinals.map(projection))
    val keys = AttributeSet(groupingSets.flatten).toSeq
    val argumentsPassThrough = ordinalsOf(AttributeSet(calls)).forall(ordinal =>
      expand.projections.forall(_(ordinal).semanticEquals(expand.output(ordinal))))
    val computesNoKeys =
      groupingSets.flatten.forall(value =>
        value.isInstanceOf[Attribute] || value.isInstanceOf[Literal])
    // Unless some grouping set has every key, grouping by all the keys may make many more groups
    // than the query has.
    val oneSetHasEveryKey = groupingSets.exists(AttributeSet(_).size == keys.length)
    val applies =
      groupingSets.length > 1 && keys.nonEmpty && argumentsPassThrough && computesNoKeys &&
        oneSetHasEveryKey && keys.forall(key => EqualValues.areIdentical(key.dataType))
    Shim.when(applies)(Regrouping.preAggregate(node, keys, expand.child) { (groups, buffers) =>
      ExpandExec(groupingSets.map(_ ++ buffers), keyOrdinals.map(expand.output) ++ buffers, groups)
    })
  }
}
