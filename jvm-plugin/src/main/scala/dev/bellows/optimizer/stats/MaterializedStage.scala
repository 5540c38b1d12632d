package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.adaptive.{LogicalQueryStage, QueryStageExec}

/** Matches a query stage that has finished, so that its statistics are measured, not estimated. */
private[bellows] object MaterializedStage {
  def unapply(plan: LogicalPlan): Option[LogicalQueryStage] = Some(plan).collect {
    case stage: LogicalQueryStage if stage.physicalPlan.exists {
          case physical: QueryStageExec => physical.isMaterialized
          case _ => false
        } =>
      stage
  }
}
