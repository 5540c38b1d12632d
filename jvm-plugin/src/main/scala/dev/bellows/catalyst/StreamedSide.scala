package dev.bellows.catalyst

import org.apache.spark.sql.catalyst.optimizer.{BuildLeft, BuildSide}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.joins.BaseJoinExec

/** Returns a join's streamed (probe) side, given its build side. */
private[bellows] object StreamedSide {
  def apply(join: BaseJoinExec, buildSide: BuildSide): SparkPlan =
    if (buildSide == BuildLeft) join.right else join.left
}
