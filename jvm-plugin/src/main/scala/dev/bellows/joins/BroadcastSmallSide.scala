package dev.bellows.joins

import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.datasources.LogicalRelation

import dev.bellows.estimate.{Estimator, Measured}
import dev.bellows.rules.{Picked, Rewrite}

/**
 * Broadcasts a side that is over Spark's threshold, if that spares a much larger one its shuffle.
 * {{{
 *   Join(sales, customers)  =>  Join(sales, BROADCAST(customers))
 * }}}
 * A wrong guess could exhaust the driver, so the side must be a table that would fit whole, or a
 * stage that AQE has measured.
 */
private[bellows] object BroadcastSmallSide
    extends Rewrite[LogicalPlan](
      "Broadcasts a side over Spark's threshold, to spare a much larger one its shuffle.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, limits) = (new Estimator, new Broadcasts(conf))
    limits.transformJoins(plan) { case join: Join =>
      val hinted = for {
        sides <- Lopsided(join, estimator, limits) if sides.canBroadcast
        (rows, bytes) <- bound(sides.small, sides.small.output, estimator, limits)
        if limits.repays(rows, bytes, sides.largeBytes)
        hint = Some(HintInfo(Some(BROADCAST)))
      } yield join.copy(hint =
        if (sides.isSmallLeft) JoinHint(hint, None) else JoinHint(None, hint))
      hinted.getOrElse(join)
    }
  }

  /** The most rows and bytes that a side can have. */
  private def bound(
      side: LogicalPlan,
      output: Seq[Attribute],
      estimator: Estimator,
      limits: Broadcasts): Option[(Double, Double)] = side match {
    case Picked(child) =>
      bound(child, output, estimator, limits)
    case Filter(_, child) => bound(child, output, estimator, limits)
    case Measured(stage) =>
      stage.stats.rowCount.map(rows => (rows.toDouble, stage.stats.sizeInBytes.toDouble))
    // A footer can hide long strings behind a dictionary, so the files must be small too.
    case table: LogicalRelation if table.stats.sizeInBytes.toDouble <= limits.limit / 4 =>
      estimator(table).map(whole => (whole.rows, whole.bytes(output)))
    case _ => None
  }
}
