package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.adaptive.{LogicalQueryStage, ShuffleQueryStageExec}

import dev.bellows.analysis.{ErrorVisibility, Repeatable}
import dev.bellows.execution.BellowsBroadcastExchangeExec
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.{Estimator, MaterializedStage}
import dev.bellows.serde.CanThrow

/**
 * Semi-join reduction: broadcasts the keys of a side that has been shuffled, and uses them to drop
 * the other side's unmatched rows before they are shuffled too. This helps where the small side
 * itself cannot be broadcast.
 * {{{
 *   Join LeftOuter                Join LeftOuter
 *     LogicalQueryStage             LogicalQueryStage
 *     returns               =>      Join LeftSemi, rightHint=(strategy=broadcast)
 *                                     returns
 *                                     Project keys
 *                                       LogicalQueryStage
 * }}}
 * The stage may also lie below the small side's own joins, as those add no keys to it.
 * The stage is read twice, which would be unsound if recomputing it could give different rows.
 */
private[bellows] object FilterByKeys
    extends OptimizerRule[LogicalPlan](
      "Uses the keys of a join's finished small side to drop the large side's rows before their shuffle.") {

  /** Marks a join that has its filter, as AQE runs this rule again after every stage. */
  private val Filtered = TreeNodeTag[Unit]("bellows.filtered")

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, policy) = (new Estimator, new BroadcastPolicy(conf))
    policy.transformJoins(plan) {
      case join: Join if join.getTagValue(Filtered).isEmpty =>
        AsymmetricJoin(join, estimator, policy)
          .flatMap(withKeyFilter(_, estimator, policy))
          .getOrElse(join)
    }
  }

  private def withKeyFilter(
      sides: AsymmetricJoin,
      estimator: Estimator,
      policy: BroadcastPolicy): Option[Join] = {
    val (smallKeys, largeKeys) = KeyFilter.usableKeys(sides.smallKeys, sides.largeKeys)
    val stages = KeyFilter.sources(sides.small, smallKeys).flatMap { source =>
      readAgain(source.plan).map { case (reader, rows) => (source, reader, rows) }
    }
    for {
      (source, reader, rows) <- stages.sortBy(_._3).headOption
      if smallKeys.nonEmpty && sides.canFilter && !CanThrow(smallKeys ++ largeKeys, conf)
      if (source.plan eq sides.small) || estimator
        .matchedFraction(source.plan, source.keys, sides.large, largeKeys)
        .exists(_ < AsymmetricJoin.MaxMatchedFraction)
      if policy.isWorthBroadcasting(rows, KeyFilter.bytes(rows, smallKeys), sides.largeBytes)
    } yield {
      // Spark's plan has no broadcast here, so this one must not time out.
      reader.setTagValue(BellowsBroadcastExchangeExec.AddedByRule, ())
      // Lower in the plan, the semi join could compute a column that throws, for a row that one of
      // the side's own joins would have dropped.
      val site =
        if (ErrorVisibility.mayBeHidden(sides.large, policy.hasLargeInput))
          FilterSite(sides.large, largeKeys, identity)
        else KeyFilter.lowestSite(sides.large, largeKeys)
      val large = site.filteredBy(source.copy(plan = reader))
      val join =
        if (sides.isSmallLeft) sides.join.copy(right = large) else sides.join.copy(left = large)
      join.copyTagsFrom(sides.join)
      join.setTagValue(Filtered, ())
      join
    }
  }

  /**
   * A second reader of a finished shuffle that may be read twice, and the shuffle's row count. AQE
   * finds a stage by its identity, so with one node in both places, broadcasting the stage for a join
   * would also replace the source of the keys.
   */
  private def readAgain(plan: LogicalPlan): Option[(LogicalPlan, Double)] = plan match {
    case MaterializedStage(finished @ LogicalQueryStage(logical, stage: ShuffleQueryStageExec))
        if Repeatable.withoutSorting(logical) =>
      finished.stats.rowCount.map(rows =>
        (LogicalQueryStage(logical, stage.newReuseInstance(stage.id, stage.output)), rows.toDouble))
    case _ => None
  }
}
