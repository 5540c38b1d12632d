package dev.bellows.joins

import org.apache.spark.sql.catalyst.plans.logical._

import dev.bellows.boundary.ProtoTypes
import dev.bellows.estimate.{Estimator, SizeBound}
import dev.bellows.exec.BellowsBroadcastExchangeExec
import dev.bellows.rules.Rewrite

/**
 * Broadcasts a side that is over Spark's threshold, if that spares a much larger one its shuffle.
 * {{{
 *   Join(sales, customers)  =>  Join(sales, BROADCAST(customers))
 * }}}
 * Spark's plan has no broadcast here that could fail. So the side must have a proven [[SizeBound]]
 * within the limit, and the broadcast does not time out.
 */
private[bellows] object BroadcastSmallSide
    extends Rewrite[LogicalPlan](
      "Broadcasts a side over Spark's threshold, to spare a much larger one its shuffle.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, limits) = (new Estimator, new Broadcasts(conf))
    limits.transformJoins(plan) { case join: Join =>
      val hinted = for {
        sides <- Lopsided(join, estimator, limits) if sides.canBroadcast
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
