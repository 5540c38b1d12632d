package dev.bellows.serde

import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.internal.SQLConf

/**
 * Serialises an operator over placeholder inputs, without executing its children, so that the
 * operator can be validated or displayed.
 */
private[bellows] class StandaloneWriter(conf: SQLConf)
    extends PlanWriter(conf, subqueriesHaveRun = false) {
  override def child(node: SparkPlan): OperatorRef = input(node.output)

  override def broadcast(node: SparkPlan): OperatorRef = decodedInput(node.output)

  override def cartesian(left: SparkPlan, right: SparkPlan): (OperatorRef, OperatorRef) =
    (input(left.output), input(right.output))

  override def gather(write: PlanWriter => OperatorRef): OperatorRef = write(this)

  /** A plan can have only one root, so `first` is validated as a separate plan. */
  override def concatenate(
      first: PlanWriter => OperatorRef,
      second: PlanWriter => OperatorRef): OperatorRef = {
    val separate = new StandaloneWriter(conf)
    first(separate)
    separate.validate()
    second(this)
  }
}
