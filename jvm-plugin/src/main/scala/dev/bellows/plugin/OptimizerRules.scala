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
  FilterByKeys,
  PostponeLookups,
  ReorderJoins,
  SmallSideFirst
}
import dev.bellows.optimizer.skew.SplitSkewedJoins

/** Every optimiser rule, by the phase of Spark's planning in which it runs, and in its order there. */
private[plugin] object OptimizerRules {

  /** With Spark's operator optimisations, until the plan stops changing. */
  val operatorOptimization: Seq[OptimizerRule[LogicalPlan]] =
    Seq(PivotToCase, FilterByGroup, FilterToCase)

  /** Once, after filters have been pushed down. */
  val beforeCostBasedOptimization: Seq[OptimizerRule[LogicalPlan]] =
    Seq(MergeAggregates, ReorderJoins, PostponeLookups, BroadcastSmallSide)

  /** Each time that AQE plans again, with the sizes of the stages that have finished. */
  val adaptiveReplanning: Seq[OptimizerRule[LogicalPlan]] = Seq(BroadcastSmallSide, FilterByKeys)

  /** On the whole physical plan, before AQE cuts it into stages. */
  val stagePreparation: Seq[OptimizerRule[SparkPlan]] = Seq(DistinctBeforeShuffle, SmallSideFirst)

  /** On one stage, just before it starts. */
  val stageOptimization: Seq[OptimizerRule[SparkPlan]] =
    Seq(SplitSkewedJoins, GroupBeforeExpand, GroupBeforeLoop)

  val all: Seq[OptimizerRule[_]] = Seq[Seq[OptimizerRule[_]]](
    operatorOptimization,
    beforeCostBasedOptimization,
    adaptiveReplanning,
    stagePreparation,
    stageOptimization).flatten.distinct.sortBy(_.name)
}
