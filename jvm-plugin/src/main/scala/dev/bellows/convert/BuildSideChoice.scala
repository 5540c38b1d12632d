package dev.bellows.convert

import org.apache.spark.sql.catalyst.plans.{LeftExistence, RightOuter}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.adaptive.QueryStageExec
import org.apache.spark.sql.execution.exchange.Exchange
import org.apache.spark.sql.execution.joins._

import dev.bellows.analysis.MarkObserved
import dev.bellows.execution.BellowsOperatorExec

/**
 * Chooses the side that a join holds in memory, where Spark has chosen none. That is the smaller,
 * unless it is the pairs of another join in the same stage: nobody has measured those, and there
 * may be many times more of them than went in. Where the order of rows is part of the answer, the
 * side that Spark streams is streamed, which keeps the order among equal keys.
 */
private[convert] object BuildSideChoice {
  def isLeft(node: SparkPlan): Boolean = node match {
    case join: BaseJoinExec if MarkObserved.of(node).keepsOrder => join.joinType == RightOuter
    case _: SortMergeJoinExec | _: CartesianProductExec =>
      val (left, right) = (node.children.head, node.children.last)
      if (mayMultiply(left) == mayMultiply(right)) size(left) < size(right) else mayMultiply(right)
    case _ => false
  }

  private def mayMultiply(side: SparkPlan): Boolean = side match {
    case native: BellowsOperatorExec => mayMultiply(native.original)
    case join: ShuffledJoin =>
      LeftExistence.unapply(join.joinType).isEmpty || mayMultiply(join.left)
    case _: CartesianProductExec => true
    case _: Exchange => false
    case _ => side.children.exists(mayMultiply)
  }

  /** What AQE has measured of a join's side, or else what Spark estimates. */
  private def size(side: SparkPlan): BigInt = side
    .collectLeaves()
    .map {
      case stage: QueryStageExec if stage.isMaterialized => stage.getRuntimeStatistics.sizeInBytes
      case leaf => leaf.logicalLink.fold(BigInt(Long.MaxValue))(_.stats.sizeInBytes)
    }
    .sum
}
