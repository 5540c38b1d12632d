package dev.bellows.optimizer.joins

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.{AttributeSet, PredicateHelper}
import org.apache.spark.sql.catalyst.optimizer.{CollapseProject, ColumnPruning}
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.trees.TreePattern.INNER_LIKE_JOIN

import dev.bellows.analysis.{ErrorVisibility, Observed}
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.Estimator
import dev.bellows.serde.CanThrow

/**
 * Puts a run of inner joins in the order that moves the fewest rows, by estimates from footers.
 * {{{
 *   ((sales JOIN returns) JOIN few days) JOIN few reasons
 *     =>  (sales JOIN few days) JOIN (returns JOIN few reasons)
 * }}}
 * A condition, or a column that an input computes, comes to see rows that it did not. That is
 * unsound if it can raise. A join with a hint stays as it is, and is an input to those above it.
 */
private[bellows] object ReorderJoins
    extends OptimizerRule[LogicalPlan]("Orders inner joins by estimates from Parquet footers.")
    with PredicateHelper {

  /** Estimates are rough, so the query's own order stands unless another is clearly better. */
  private val MaxCostShare = 0.75

  /** A set of inputs is the bits of a `Long`. */
  private val MaxInputs = 62

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, limits) = (new Estimator, new BroadcastPolicy(conf))
    def within(node: LogicalPlan, analysis: => Observed): LogicalPlan = {
      lazy val observed = analysis
      node match {
        case _ if !node.containsPattern(INNER_LIKE_JOIN) => node
        case InnerJoins(_) if observed.allowsJoinChanges =>
          val run = InnerJoins.mapInputs(node)(input => within(input, observed.below(node, input)))
          reordered(run, estimator, limits).getOrElse(run)
        case _ => node.mapChildren(child => within(child, observed.below(node, child)))
      }
    }
    if (conf.cboEnabled && conf.joinReorderEnabled || !limits.mayShuffle(plan)) plan
    else within(plan, Observed.ofResult(plan))
  }

  private def reordered(
      run: LogicalPlan,
      estimator: Estimator,
      limits: BroadcastPolicy): Option[LogicalPlan] = {
    val inputs = InnerJoins.inputs(run).toVector
    val conjuncts = InnerJoins.joins(run).flatMap(_.condition).flatMap(splitConjunctivePredicates)
    val isOpen = inputs.length > 2 && inputs.length <= MaxInputs && !run.isStreaming &&
      limits.mayShuffle(run) && run.deterministic && InnerJoins.areDistinct(inputs) &&
      AttributeSet(conjuncts).subsetOf(AttributeSet(inputs.flatMap(_.output)))
    for {
      estimates <- Shim.when(isOpen)(inputs.flatMap(estimator(_)))
      if estimates.length == inputs.length
      graph = new JoinGraph(inputs, estimates, conjuncts, run.output)
      if !graph.hasLooseEnds
      costs = new JoinCosts(graph, limits)
      best <- costs.cheapest if costs(best) < MaxCostShare * costs(written(run, 0))
      if !CanThrow(conjuncts, conf)
      if !inputs.exists(ErrorVisibility.mayBeHidden(_, limits.mayShuffle))
    } yield CollapseProject(ColumnPruning(graph.plan(best)))
  }

  /** The order that a run has, whose inputs are numbered from `first`. */
  private def written(run: LogicalPlan, first: Int): JoinOrder = run match {
    case InnerJoins(join) =>
      val left = written(join.left, first)
      val right = written(join.right, first + java.lang.Long.bitCount(left.inputs))
      JoinOrder(left.inputs | right.inputs, Some((left, right)))
    case _ => JoinOrder(1L << first)
  }
}
