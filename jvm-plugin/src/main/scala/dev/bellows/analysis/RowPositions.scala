package dev.bellows.analysis

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical._

/**
 * Finds the operations that depend on each row's partition and its position there: samples,
 * generated ids and seeded values such as `rand(1)`. Such an operation is said to read positions.
 */
private[analysis] object RowPositions {

  /**
   * Whether the node's output must be exact even if nothing above it reads positions. That holds
   * for a grouped aggregate whose result expressions read positions, and for a join with an input
   * that reads positions of shuffled rows.
   */
  def mustBeExactItself(node: LogicalPlan): Boolean = node match {
    case StageLogicalPlan(original) => mustBeExactItself(original)
    // Spark merges a projection into the aggregate below it, and the projection's expressions then
    // read the positions of the groups.
    case aggregate: Aggregate => aggregate.groupingExpressions.nonEmpty && readsPositions(node)
    // AQE coalesces all the shuffles of a stage together, by the sum of their sizes. A change to
    // one side of a join can therefore move the rows of the other side.
    case _: Join => node.children.exists(readsShuffledPositions)
    case _ => false
  }

  /**
   * Whether `plan` has a sample, generated id or seeded value over rows that may have been
   * shuffled. The search stops at a repartition, because anything below it is in an earlier stage.
   */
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

  /** Whether the node itself has a sample, a generated id or a seeded value. */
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
