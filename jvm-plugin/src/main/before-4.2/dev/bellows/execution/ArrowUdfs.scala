package dev.bellows.execution

import org.apache.spark.sql.execution.SparkPlan

private[bellows] object ArrowUdfs {

  /** Before Spark 4.2 a Python function's node takes only rows. */
  val overBatches: SparkPlan => Option[SparkPlan] = _ => None
}
