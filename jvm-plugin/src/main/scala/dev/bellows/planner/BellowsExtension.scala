package dev.bellows.planner

import org.apache.spark.sql.SparkSessionExtensions
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.execution.{ColumnarRule, SparkPlan}

import dev.bellows.rules._
import dev.bellows.skew.SplitSkewedJoins

/** Adds the planner's rules to a session. */
class BellowsExtension extends (SparkSessionExtensions => Unit) {
  override def apply(extensions: SparkSessionExtensions): Unit = {
    extensions.injectPlannerStrategy(_ => MarkWantedLayout)
    Seq(PivotToCase, FilterByGroup, FilterToCase).foreach(rule =>
      extensions.injectOptimizerRule(_ => rule))
    extensions.injectPreCBORule(_ => MergeAggregates)
    extensions.injectQueryStageOptimizerRule(_ => SplitSkewedJoins)
    extensions.injectQueryStageOptimizerRule(_ => GroupBeforeExpand)
    extensions.injectColumnar { _ =>
      new ColumnarRule {
        override def preColumnarTransitions: Rule[SparkPlan] = ConvertToNative
        override def postColumnarTransitions: Rule[SparkPlan] = FixTransitions
      }
    }
  }
}
