package dev.bellows.optimizer

import org.apache.spark.sql.catalyst.plans.QueryPlan
import org.apache.spark.sql.catalyst.rules.Rule

import dev.bellows.conf.Settings

/** A rule that only makes a query faster, and so can be switched off by name. */
private[bellows] abstract class OptimizerRule[Plan <: QueryPlan[Plan]](val summary: String)
    extends Rule[Plan] {
  final val name: String = getClass.getSimpleName.stripSuffix("$")

  protected def rewrite(plan: Plan): Plan

  final override def apply(plan: Plan): Plan =
    if (Settings.isActive(conf) && !Settings.ExcludedRules.names(conf).contains(name)) rewrite(plan)
    else plan
}
