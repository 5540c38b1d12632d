package dev.bellows.execution

import org.apache.spark.sql.execution.SparkPlan

/** A stub for the Spark versions that cannot pass batches to a Python UDF. See `since-4.2`. */
private[bellows] object ArrowUdfs {

  /** Always `None`, because before Spark 4.2 the Python UDF operators only accept rows. */
  val overBatches: SparkPlan => Option[SparkPlan] = _ => None
}
