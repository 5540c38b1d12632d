package dev.bellows.rules

import org.apache.spark.sql.catalyst.plans.QueryPlan
import org.apache.spark.sql.catalyst.rules.Rule

import dev.bellows.Settings
import dev.bellows.joins._
import dev.bellows.skew.SplitSkewedJoins

/** A rule that only makes a query faster, and so can be switched off by name. */
private[bellows] abstract class Rewrite[Plan <: QueryPlan[Plan]](val summary: String)
    extends Rule[Plan] {
  final val name: String = getClass.getSimpleName.stripSuffix("$")

  protected def rewrite(plan: Plan): Plan

  final override def apply(plan: Plan): Plan =
    if (Settings.isActive(conf) && !Settings.excludedRules(conf).contains(name)) rewrite(plan)
    else plan
}

private[bellows] object Rewrite {
  def all: Seq[Rewrite[_]] =
    Seq(
      BroadcastSmallSide,
      DistinctBeforeShuffle,
      FilterByGroup,
      FilterByKeys,
      FilterToCase,
      GroupBeforeExpand,
      GroupBeforeLoop,
      MergeAggregates,
      PivotToCase,
      PostponeLookups,
      ReorderJoins,
      SmallSideFirst,
      SplitSkewedJoins
    )
}
