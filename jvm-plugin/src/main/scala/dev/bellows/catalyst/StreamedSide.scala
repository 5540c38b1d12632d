package dev.bellows.catalyst

import org.apache.spark.sql.catalyst.optimizer.{BuildLeft, BuildSide}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.joins.BaseJoinExec

/** The side of a join that is not built into its table. */
private[bellows] object StreamedSide {
  def apply(join: BaseJoinExec, built: BuildSide): SparkPlan =
    if (built == BuildLeft) join.right else join.left
}
