package dev.bellows.serde

import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.internal.SQLConf

/**
 * A [[PlanBuilder]] that can also connect an operator to its Spark children. `StageWriter` connects
 * them to RDDs and broadcasts, and [[StandaloneWriter]] to placeholders.
 */
private[bellows] abstract class PlanWriter(conf: SQLConf, subqueriesHaveRun: Boolean)
    extends PlanBuilder(conf, subqueriesHaveRun) {

  /** The rows of a child. A native child is written into the same plan where that is possible. */
  def child(node: SparkPlan): OperatorRef

  /** The rows of a broadcast child, all of which every task gets. */
  def broadcast(node: SparkPlan): OperatorRef

  /** The sides of a Cartesian product, with one partition for each pair of their partitions. */
  def crossed(left: SparkPlan, right: SparkPlan): (OperatorRef, OperatorRef)

  /** Runs the operators that `write` adds on every partition, and shuffles their rows to one. */
  def gathered(write: PlanWriter => OperatorRef): OperatorRef

  /** The partitions of the operators that `first` adds, followed by those of `second`. */
  def concatenated(first: PlanWriter => OperatorRef, second: PlanWriter => OperatorRef): OperatorRef
}
