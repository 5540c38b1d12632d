package dev.bellows.plugin

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.SparkPlan

import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.aggregates.{
  FilterByGroup,
  FilterToCase,
  GroupBeforeExpand,
  GroupBeforeLoop,
  MergeAggregates,
  PivotToCase
}
import dev.bellows.optimizer.joins.{
  BroadcastSmallSide,
  DistinctBeforeShuffle,
  FilterBeforeAggregate,
  FilterByKeys,
  PostponeLookups,
  ReorderJoins,
  SmallSideFirst
}
import dev.bellows.optimizer.skew.SplitSkewedJoins
import dev.bellows.optimizer.stages.{InlineSmallBroadcasts, InlineSmallShuffles}

/**
 * Lists every optimiser rule by the phase of Spark's planning in which it runs. Within a phase, the
 * rules run in the order given.
 */
private[plugin] object OptimizerRules {

  /** These rules run with Spark's operator optimisations, until the plan stops changing. */
  val operatorOptimization: Seq[OptimizerRule[LogicalPlan]] =
    Seq(PivotToCase, FilterByGroup, FilterToCase)

  /**
   * These rules run once, after filters have been pushed down, and before Delta's extension selects
   * the files of each scan.
   */
  val beforeFileSelection: Seq[OptimizerRule[LogicalPlan]] = Seq(MergeAggregates)

  /** These rules run once, after those of every other extension. */
  val beforeCostBasedOptimization: Seq[OptimizerRule[LogicalPlan]] =
    Seq(ReorderJoins, PostponeLookups, FilterBeforeAggregate, BroadcastSmallSide)

  /** These rules run each time that AQE re-plans, and see the sizes of the finished stages. */
  val adaptiveReplanning: Seq[OptimizerRule[LogicalPlan]] =
    Seq(BroadcastSmallSide, FilterByKeys)

  /** These rules run on the whole physical plan, before AQE divides it into stages. */
  val stagePreparation: Seq[OptimizerRule[SparkPlan]] =
    Seq(DistinctBeforeShuffle, InlineSmallShuffles, InlineSmallBroadcasts, SmallSideFirst)

  /** These rules run on one stage, just before AQE starts it. */
  val stageOptimization: Seq[OptimizerRule[SparkPlan]] =
    Seq(SplitSkewedJoins, GroupBeforeExpand, GroupBeforeLoop)

  val all: Seq[OptimizerRule[_]] = Seq[Seq[OptimizerRule[_]]](
    operatorOptimization,
    beforeFileSelection,
    beforeCostBasedOptimization,
    adaptiveReplanning,
    stagePreparation,
    stageOptimization).flatten.distinct.sortBy(_.name)
}
