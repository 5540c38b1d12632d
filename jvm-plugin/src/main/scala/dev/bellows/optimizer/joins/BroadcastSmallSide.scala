package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.plans.logical._

import dev.bellows.execution.BellowsBroadcastExchangeExec
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.{Estimator, SizeBound}
import dev.bellows.serde.ProtoTypes

/**
 * Broadcasts a side that is over Spark's threshold, if that avoids shuffling a much larger side.
 * {{{
 *   Join                  Join rightHint=(strategy=broadcast)
 *     sales         =>      sales
 *     customers             customers
 * }}}
 * Spark's plan has no broadcast here, so the rule would be unsound if its broadcast could fail. The
 * side must therefore have a proven [[SizeBound]] within the limit, and the broadcast is exempt
 * from `spark.sql.broadcastTimeout`.
 */
private[bellows] object BroadcastSmallSide
    extends OptimizerRule[LogicalPlan](
      "Broadcasts a join's small side even above Spark's threshold, to avoid shuffling a much larger side.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, policy) = (new Estimator, new BroadcastPolicy(conf))
    policy.transformJoins(plan) { case join: Join =>
      val hinted = for {
        sides <- AsymmetricJoin(join, estimator, policy) if sides.canBroadcast
        if sides.small.output.forall(column => ProtoTypes.toProtoType(column.dataType).isDefined)
        source <- SizeBound.source(sides.small)
        // The estimate is cheaper to compute than the bound and more accurate, so it decides
        // whether the broadcast is worth it. The bound only proves that the side fits.
        estimate <- estimator(source)
        if policy.isWorthBroadcasting(
          estimate.rows,
          estimator.bytes(source, sides.small.output),
          sides.largeBytes)
        bound <- SizeBound(source, sides.small.output) if policy.fits(bound.rows, bound.bytes)
      } yield {
        val hint = Some(HintInfo(Some(BROADCAST)))
        source.setTagValue(BellowsBroadcastExchangeExec.AddedByRule, ())
        join.copy(hint = if (sides.isSmallLeft) JoinHint(hint, None) else JoinHint(None, hint))
      }
      hinted.getOrElse(join)
    }
  }
}
