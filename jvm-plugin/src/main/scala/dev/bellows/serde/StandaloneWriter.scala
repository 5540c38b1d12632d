package dev.bellows.serde

import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.internal.SQLConf

/** Writes an operator without executing its children, so that it can be validated or displayed. */
private[bellows] class StandaloneWriter(conf: SQLConf)
    extends PlanWriter(conf, subqueriesHaveRun = false) {
  override def child(node: SparkPlan): OperatorRef = input(node.output)

  override def broadcast(node: SparkPlan): OperatorRef = decoded(node.output)

  override def crossed(left: SparkPlan, right: SparkPlan): (OperatorRef, OperatorRef) =
    (input(left.output), input(right.output))

  override def gathered(write: PlanWriter => OperatorRef): OperatorRef = write(this)

  /** A plan has one root, so the first part is validated as a plan of its own. */
  override def concatenated(
      first: PlanWriter => OperatorRef,
      second: PlanWriter => OperatorRef): OperatorRef = {
    val separate = new StandaloneWriter(conf)
    first(separate)
    separate.validate()
    second(this)
  }
}
