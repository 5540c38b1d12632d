package dev.bellows.analysis

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical._

/** Finds samples, ids and seeded values, which depend on each row's partition and position. */
private[analysis] object RowPositions {

  /** Whether such values inside a node, or in its stage, depend on the layout of its own output. */
  def seesOwnLayout(node: LogicalPlan): Boolean = node match {
    case StageLogicalPlan(original) => seesOwnLayout(original)
    // Spark merges a projection into the aggregate under it.
    case aggregate: Aggregate => aggregate.groupingExpressions.nonEmpty && readsPositions(node)
    // AQE coalesces all the shuffles of a stage together, by the sum of their sizes.
    case _: Join => node.children.exists(readsShuffledPositions)
    case _ => false
  }

  /** Whether a node that may be in the plan's last stage reads positions in a shuffle's partitions. */
  private def readsShuffledPositions(plan: LogicalPlan): Boolean = plan match {
    case StageLogicalPlan(original) => readsShuffledPositions(original)
    case ShufflingRepartition() => false
    case _ if readsPositions(plan) => plan.exists(mayShuffle)
    case _ => plan.children.exists(readsShuffledPositions)
  }

  private def mayShuffle(node: LogicalPlan): Boolean = node match {
    case StageLogicalPlan(_) => true
    case _: LeafNode | _: Project | _: Filter | _: Sample | _: Generate | _: Union => false
    case _ => true
  }

  /** Whether a node's values depend on each row's partition and position, as seeded ones do. */
  def readsPositions(node: LogicalPlan): Boolean = node match {
    case _: Sample | _: AttachDistributedSequence => true
    case _ =>
      !node.deterministic && node.expressions.exists(_.exists {
        case _: ExpressionWithRandomSeed | _: MonotonicallyIncreasingID | _: SparkPartitionID =>
          true
        case _ => false
      })
  }
}
