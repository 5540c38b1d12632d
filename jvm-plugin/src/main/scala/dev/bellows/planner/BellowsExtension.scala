package dev.bellows.planner

import org.apache.spark.sql.SparkSessionExtensions
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.execution.{ColumnarRule, SparkPlan}

import dev.bellows.analysis.MarkObserved
import dev.bellows.explain.DryRun
import dev.bellows.joins._
import dev.bellows.rules._
import dev.bellows.skew.SplitSkewedJoins

/** Adds the planner's rules to a session. */
class BellowsExtension extends (SparkSessionExtensions => Unit) {
  override def apply(extensions: SparkSessionExtensions): Unit = {
    extensions.injectPlannerStrategy(_ => MarkObserved)
    Seq(PivotToCase, FilterByGroup, FilterToCase).foreach(rule =>
      extensions.injectOptimizerRule(_ => rule))
    Seq(MergeAggregates, ReorderJoins, PostponeLookups, BroadcastSmallSide).foreach(rule =>
      extensions.injectPreCBORule(_ => rule))
    Seq(BroadcastSmallSide, FilterByKeys).foreach(rule =>
      extensions.injectRuntimeOptimizerRule(_ => rule))
    Seq(DistinctBeforeShuffle, SmallSideFirst, DryRun).foreach(rule =>
      extensions.injectQueryStagePrepRule(_ => rule))
    Seq(SplitSkewedJoins, GroupBeforeExpand, GroupBeforeLoop).foreach(rule =>
      extensions.injectQueryStageOptimizerRule(_ => rule))
    extensions.injectColumnar { _ =>
      new ColumnarRule {
        override def preColumnarTransitions: Rule[SparkPlan] = ConvertToNative
        override def postColumnarTransitions: Rule[SparkPlan] = FixTransitions
      }
    }
  }
}
