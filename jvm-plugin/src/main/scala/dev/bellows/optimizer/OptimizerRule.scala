package dev.bellows.optimizer

import org.apache.spark.sql.catalyst.plans.QueryPlan
import org.apache.spark.sql.catalyst.rules.Rule

import dev.bellows.conf.Settings

/**
 * The base class of the rules that only make a query faster. No result depends on such a rule, so
 * users can switch it off by name in `spark.bellows.excludedRules`.
 *
 * @param summary
 *   the rule's description in `docs/reference.md`
 */
private[bellows] abstract class OptimizerRule[Plan <: QueryPlan[Plan]](val summary: String)
    extends Rule[Plan] {
  final val name: String = getClass.getSimpleName.stripSuffix("$")

  protected def rewrite(plan: Plan): Plan

  final override def apply(plan: Plan): Plan =
    if (Settings.isActive(conf) && !Settings.ExcludedRules.names(conf).contains(name)) rewrite(plan)
    else plan
}
