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
 * The stage may also be an input of the small side's own joins, which then has at least its keys.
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
      measuredRows(source.plan).map(source -> _)
    }
    for {
      (source, rows) <- stages.sortBy(_._2).headOption
      if smallKeys.nonEmpty && sides.canFilter && !CanThrow(smallKeys ++ largeKeys, conf)
      if (source.plan eq sides.small) || estimator
        .matchedFraction(source.plan, source.keys, sides.large, largeKeys)
        .exists(_ < AsymmetricJoin.MaxMatchedFraction)
      if policy.isWorthBroadcasting(rows, KeyFilter.bytes(rows, smallKeys), sides.largeBytes)
    } yield {
      val reread = source.copy(plan = readAgain(source.plan))
      // Spark's plan has no broadcast here, so this one must not time out.
      reread.plan.setTagValue(BellowsBroadcastExchangeExec.AddedByRule, ())
      // Lower in the plan, the semi join could compute a column that throws, for a row that one of
      // the side's own joins would have dropped.
      val large =
        if (ErrorVisibility.mayBeHidden(sides.large, policy.hasLargeInput))
          KeyFilter.semiJoin(reread)(sides.large, largeKeys)
        else KeyFilter.pushDown(sides.large, largeKeys)(KeyFilter.semiJoin(reread))
      val join =
        if (sides.isSmallLeft) sides.join.copy(right = large) else sides.join.copy(left = large)
      join.copyTagsFrom(sides.join)
      join.setTagValue(Filtered, ())
      join
    }
  }

  /**
   * A second reader of a finished shuffle. AQE finds a stage by its identity, so with one node in
   * both places, broadcasting the stage for a join would also replace the source of the keys.
   */
  private def readAgain(plan: LogicalPlan): LogicalPlan = plan match {
    case LogicalQueryStage(logical, stage: ShuffleQueryStageExec) =>
      LogicalQueryStage(logical, stage.newReuseInstance(stage.id, stage.output))
    case _ => plan
  }

  /** The row count of a finished shuffle, if it may be read twice. */
  private def measuredRows(plan: LogicalPlan): Option[Double] = plan match {
    case MaterializedStage(stage @ LogicalQueryStage(logical, _: ShuffleQueryStageExec))
        if Repeatable.withoutSorting(logical) =>
      stage.stats.rowCount.map(_.toDouble)
    case _ => None
  }
}
