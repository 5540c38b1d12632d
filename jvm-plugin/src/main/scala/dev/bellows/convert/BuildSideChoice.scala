package dev.bellows.convert

import org.apache.spark.sql.catalyst.plans.{LeftExistence, RightOuter}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.adaptive.QueryStageExec
import org.apache.spark.sql.execution.exchange.Exchange
import org.apache.spark.sql.execution.joins._

import dev.bellows.analysis.MarkObserved
import dev.bellows.execution.BellowsOperatorExec

/**
 * Chooses the build side of a join for which Spark has chosen none, such as a sort-merge join.
 *
 * The first of these cases that applies decides:
 *   - If the row order must be kept, the side that Spark streams is the probe side. This keeps
 *     Spark's order among equal keys.
 *   - If only one side has a join in this stage that can multiply rows, the other side builds.
 *     Nothing has measured that join's output, which may be many times larger than its inputs.
 *   - Otherwise the smaller side builds.
 */
private[convert] object BuildSideChoice {
  def buildsLeft(node: SparkPlan): Boolean = node match {
    case join: BaseJoinExec if MarkObserved.lookup(node).mustKeepOrder =>
      // Spark streams the left side, except in a right outer join.
      join.joinType == RightOuter
    case _: SortMergeJoinExec | _: CartesianProductExec =>
      val (left, right) = (node.children.head, node.children.last)
      if (mayMultiply(left) == mayMultiply(right)) size(left) < size(right) else mayMultiply(right)
    case _ => false
  }

  /** Whether a side has a join in this stage that can output more rows than it reads. */
  private def mayMultiply(side: SparkPlan): Boolean = side match {
    case native: BellowsOperatorExec => mayMultiply(native.original)
    case join: ShuffledJoin =>
      // A semi, anti or existence join outputs each left row at most once.
      LeftExistence.unapply(join.joinType).isEmpty || mayMultiply(join.left)
    case _: CartesianProductExec => true
    case _: Exchange => false
    case _ => side.children.exists(mayMultiply)
  }

  /** The total bytes of a side's leaves, as AQE has measured them or else as Spark estimates. */
  private def size(side: SparkPlan): BigInt = side
    .collectLeaves()
    .map {
      case stage: QueryStageExec if stage.isMaterialized => stage.getRuntimeStatistics.sizeInBytes
      case leaf => leaf.logicalLink.fold(BigInt(Long.MaxValue))(_.stats.sizeInBytes)
    }
    .sum
}
