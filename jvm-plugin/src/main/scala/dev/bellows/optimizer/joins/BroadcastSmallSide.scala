package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation

import dev.bellows.execution.BellowsBroadcastExchangeExec
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.{Estimator, SizeBound, UnplannedTable}
import dev.bellows.scan.ScanProvider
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
    def smallOnDisk(join: Join) = {
      val sized = for {
        sides <- AsymmetricJoin.bothWays(join, estimator, policy)
        bytes <- sizeByFiles(sides.small).toSeq if bytes.toDouble <= policy.sparkThreshold
      } yield (sides, bytes)
      sized.sortBy(_._2).map(_._1)
    }
    // The estimate is cheaper to compute than the bound and more accurate, so it decides whether
    // the broadcast is worth it. The bound only proves that the side fits.
    def muchSmaller(join: Join) = for {
      sides <- AsymmetricJoin(join, estimator, policy)
      source <- SizeBound.source(sides.small)
      estimate <- estimator(source)
      bytes = estimator.bytes(source, sides.small.output)
      if policy.isWorthBroadcasting(estimate.rows, bytes, sides.largeBytes)
    } yield sides
    policy.transformJoins(plan) { case join: Join =>
      (smallOnDisk(join) ++ muchSmaller(join)).find(isSafe(_, policy)).fold(join)(withHint)
    }
  }

  /**
   * The size that Spark would give a side if its table were plain Parquet files. Iceberg reports
   * the size of its rows in memory instead, which is several times larger.
   */
  private def sizeByFiles(side: LogicalPlan): Option[BigInt] = for {
    table <- SizeBound.source(side).collect { case table: DataSourceV2Relation => table }
    bytes <- ScanProvider.statistics(table).flatMap(_.fileBytes)
  } yield side.transformUp { case `table` => UnplannedTable(table, bytes) }.stats.sizeInBytes

  private def isSafe(sides: AsymmetricJoin, policy: BroadcastPolicy): Boolean = {
    val columns = sides.small.output
    sides.canBroadcast &&
    columns.forall(column => ProtoTypes.toProtoType(column.dataType).isDefined) &&
    SizeBound
      .source(sides.small)
      .flatMap(SizeBound(_, columns))
      .exists(bound => policy.fits(bound.rows, bound.bytes))
  }

  private def withHint(sides: AsymmetricJoin): Join = {
    val hint = Some(HintInfo(Some(BROADCAST)))
    SizeBound
      .source(sides.small)
      .foreach(_.setTagValue(BellowsBroadcastExchangeExec.AddedByRule, ()))
    sides.join.copy(hint = if (sides.isSmallLeft) JoinHint(hint, None) else JoinHint(None, hint))
  }
}
