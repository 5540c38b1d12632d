package dev.bellows.optimizer.joins

import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.adaptive.QueryStageExec
import org.apache.spark.sql.execution.exchange.{
  BroadcastExchangeLike,
  Exchange,
  ShuffleExchangeExec
}
import org.apache.spark.sql.execution.joins.ShuffledJoin

import dev.bellows.analysis.MarkObserved
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.Estimator

/**
 * Delays the shuffles of a join's large side until the small side has run. AQE would start both at
 * once, and learn too late that the small side could be broadcast, or could filter the large side.
 * {{{
 *   SortMergeJoin             BellowsSmallFirst
 *     Exchange                  BellowsAwaited
 *       large         =>          Exchange
 *     Exchange                      small
 *       small                   Exchange
 *                                 BellowsAwait
 *                                   large
 * }}}
 * The rule changes only when stages start, and [[StageOrderingExec]] explains how. A later
 * broadcast or filter could change the layout of the join's rows, so the rule skips a join whose
 * layout is observed.
 */
private[bellows] object SmallSideFirst
    extends OptimizerRule[SparkPlan](
      "Runs a join's small side before its large side is shuffled.") {

  /** The factor by which an estimate may be wrong, with the wait still being worthwhile. */
  private val EstimateSlack = 4

  override protected def rewrite(plan: SparkPlan): SparkPlan = {
    val (estimator, policy) = (new Estimator, new BroadcastPolicy(conf))
    def isWorthWaiting(sides: AsymmetricJoin) = {
      val bytes = estimator.bytes(sides.small)
      val largestBroadcast = policy.maxTableBytes.max(policy.sparkThreshold)
      // The small side might fit in a broadcast and is at most half of the large side, and the
      // large side is clearly too large for Spark to broadcast.
      bytes <= EstimateSlack * largestBroadcast && 2 * bytes <= sides.largeBytes &&
      sides.largeBytes > EstimateSlack * policy.sparkThreshold &&
      (sides.canBroadcast || sides.canFilter)
    }
    plan.transformUp {
      case join: ShuffledJoin
          if join.children.forall(_.exists(isPending)) &&
            MarkObserved.lookup(join).allowsJoinChanges =>
        val sides =
          join.logicalLink
            .filter(policy.hasLargeInput)
            .flatMap(AsymmetricJoin(_, estimator, policy))
        sides.filter(isWorthWaiting).fold[SparkPlan](join)(withLargeSideDelayed(join, _))
    }
  }

  /** Whether a node is an exchange or stage that has not finished. */
  private def isPending(node: SparkPlan) = node match {
    case stage: QueryStageExec => !stage.isMaterialized
    case _ => node.isInstanceOf[Exchange]
  }

  private def withLargeSideDelayed(join: ShuffledJoin, sides: AsymmetricJoin): SparkPlan = {
    val smallSide = new SmallSideStages
    val delaysAllShuffles = sides.canFilter
    // Swaps between the orders (left, right) and (small, large).
    def ordered(children: Seq[SparkPlan]) = if (sides.isSmallLeft) children else children.reverse

    /**
     * Makes the large side's shuffles wait. A broadcast avoids only the topmost shuffles, but a key
     * filter is pushed down and shrinks the lower ones too, so then all of them wait.
     */
    def delay(node: SparkPlan): SparkPlan = node match {
      case _: BroadcastExchangeLike => node
      case shuffle: ShuffleExchangeExec =>
        shuffle.mapChildren(rows =>
          AwaitExec(if (delaysAllShuffles) delay(rows) else rows, smallSide))
      case _ => node.mapChildren(delay)
    }
    val (small, large) = (ordered(join.children).head, ordered(join.children).last)
    val delayed = delay(large)
    val rebuildJoin = (a: SparkPlan, b: SparkPlan) => join.withNewChildren(ordered(Seq(a, b)))
    if (delayed eq large) join
    else SmallFirstExec(AwaitedExec(small, smallSide), delayed, rebuildJoin, smallSide)
  }
}
