package dev.bellows.serde

import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.internal.SQLConf

/**
 * A [[PlanBuilder]] that can also connect an operator to its children in Spark's plan.
 * `StageWriter` connects them to real RDDs and broadcasts, and [[StandaloneWriter]] to placeholder
 * inputs.
 */
private[bellows] abstract class PlanWriter(conf: SQLConf, subqueriesHaveRun: Boolean)
    extends PlanBuilder(conf, subqueriesHaveRun) {

  /** Reads a child's output. A native child is fused into the same plan where possible. */
  def child(node: SparkPlan): OperatorRef

  /** Reads a broadcast child. Every task gets all of its rows. */
  def broadcast(node: SparkPlan): OperatorRef

  /** Reads both sides of a Cartesian product, with one task for each pair of their partitions. */
  def cartesian(left: SparkPlan, right: SparkPlan): (OperatorRef, OperatorRef)

  /**
   * Runs the operators that `write` adds on every partition, and reads all their output in a single
   * partition.
   */
  def gather(write: PlanWriter => OperatorRef): OperatorRef

  /** Reads the union of two subplans: the partitions of `first`, followed by those of `second`. */
  def concatenate(first: PlanWriter => OperatorRef, second: PlanWriter => OperatorRef): OperatorRef
}
