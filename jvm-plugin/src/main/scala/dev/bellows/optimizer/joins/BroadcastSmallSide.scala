package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.plans.logical._

import dev.bellows.execution.BellowsBroadcastExchangeExec
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.{Estimator, SizeBound}
import dev.bellows.serde.ProtoTypes

/**
 * Broadcasts a side that is over Spark's threshold, if that spares a much larger one its shuffle.
 * {{{
 *   Join(sales, customers)  =>  Join(sales, BROADCAST(customers))
 * }}}
 * Spark's plan has no broadcast here that could fail. So the side must have a proven [[SizeBound]]
 * within the limit, and the broadcast does not time out.
 */
private[bellows] object BroadcastSmallSide
    extends OptimizerRule[LogicalPlan](
      "Broadcasts a side over Spark's threshold, to spare a much larger one its shuffle.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, limits) = (new Estimator, new BroadcastPolicy(conf))
    limits.transformJoins(plan) { case join: Join =>
      val hinted = for {
        sides <- AsymmetricJoin(join, estimator, limits) if sides.canBroadcast
        if sides.small.output.forall(column => ProtoTypes.of(column.dataType).isDefined)
        source <- SizeBound.source(sides.small)
        // The estimate is cheaper than the bound, and closer.
        whole <- estimator(source)
        if limits.repays(whole.rows, estimator.bytes(source, sides.small.output), sides.largeBytes)
        bound <- SizeBound(source, sides.small.output) if limits.fits(bound.rows, bound.bytes)
      } yield {
        val hint = Some(HintInfo(Some(BROADCAST)))
        source.setTagValue(BellowsBroadcastExchangeExec.AddedByRule, ())
        join.copy(hint = if (sides.isSmallLeft) JoinHint(hint, None) else JoinHint(None, hint))
      }
      hinted.getOrElse(join)
    }
  }
}
