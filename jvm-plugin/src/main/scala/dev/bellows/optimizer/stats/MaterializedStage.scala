package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.adaptive.{LogicalQueryStage, QueryStageExec}

/** Matches a stage that has run, whose statistics are so no guess. */
private[bellows] object MaterializedStage {
  def unapply(plan: LogicalPlan): Option[LogicalQueryStage] = Some(plan).collect {
    case stage: LogicalQueryStage if stage.physicalPlan.exists {
          case own: QueryStageExec => own.isMaterialized
          case _ => false
        } =>
      stage
  }
}
