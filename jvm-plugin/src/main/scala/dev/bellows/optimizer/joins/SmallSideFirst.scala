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
 * Holds back the shuffles of a join's large side until the small side has run. AQE would start both
 * at once, and learn too late that the small side could be broadcast, or could filter the large one.
 * {{{
 *   Join(Exchange(large), Exchange(small))
 *     =>  SmallFirst(Awaited(Exchange(small)), Exchange(Await(large)))
 * }}}
 * It changes only when stages start. [[StageOrderingExec]] says how.
 */
private[bellows] object SmallSideFirst
    extends OptimizerRule[SparkPlan](
      "Runs a join's small side before its large side is shuffled.") {

  /** How far off an estimate of the small side may be, and the side still be worth a wait. */
  private val Slack = 4

  override protected def rewrite(plan: SparkPlan): SparkPlan = {
    val (estimator, limits) = (new Estimator, new BroadcastPolicy(conf))
    def isWorthWaiting(sides: AsymmetricJoin) = {
      val bytes = estimator.bytes(sides.small)
      bytes <= Slack * limits.limit.max(limits.ofSpark) && 2 * bytes <= sides.largeBytes &&
      sides.largeBytes > Slack * limits.ofSpark && (sides.canBroadcast || sides.canFilter)
    }
    plan.transformUp {
      case join: ShuffledJoin
          if join.children.forall(_.exists(isPending)) && MarkObserved.of(join).allowsJoinChanges =>
        val sides =
          join.logicalLink.filter(limits.mayShuffle).flatMap(AsymmetricJoin(_, estimator, limits))
        sides.filter(isWorthWaiting).fold[SparkPlan](join)(waiting(join, _))
    }
  }

  private def isPending(node: SparkPlan) = node match {
    case stage: QueryStageExec => !stage.isMaterialized
    case _ => node.isInstanceOf[Exchange]
  }

  private def waiting(join: ShuffledJoin, sides: AsymmetricJoin): SparkPlan = {
    val (smallSide, holdsAll) = (new SmallSideStages, sides.canFilter)
    def ordered(children: Seq[SparkPlan]) = if (sides.isSmallLeft) children else children.reverse

    /** A broadcast saves the side's last shuffles, and a filter gains in its first ones. */
    def hold(node: SparkPlan): SparkPlan = node match {
      case _: BroadcastExchangeLike => node
      case shuffle: ShuffleExchangeExec =>
        shuffle.mapChildren(rows => AwaitExec(if (holdsAll) hold(rows) else rows, smallSide))
      case _ => node.mapChildren(hold)
    }
    val (small, large) = (ordered(join.children).head, ordered(join.children).last)
    val held = hold(large)
    val joined = (a: SparkPlan, b: SparkPlan) => join.withNewChildren(ordered(Seq(a, b)))
    if (held eq large) join
    else SmallFirstExec(AwaitedExec(small, smallSide), held, joined, smallSide)
  }
}
