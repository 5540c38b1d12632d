package dev.bellows.optimizer.joins

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.catalyst.optimizer.JoinSelectionHelper
import org.apache.spark.sql.catalyst.planning.ExtractEquiJoinKeys
import org.apache.spark.sql.catalyst.plans._
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.adaptive.LogicalQueryStage
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}

import dev.bellows.optimizer.stats.Estimator

/** A join that Spark would shuffle, whose larger side has not been shuffled yet. */
private[joins] final class AsymmetricJoin private (
    val join: Join,
    val isSmallLeft: Boolean,
    keys: (Seq[Expression], Seq[Expression]),
    estimator: Estimator) {
  val (small, large) = if (isSmallLeft) (join.left, join.right) else (join.right, join.left)
  val (smallKeys, largeKeys) = if (isSmallLeft) keys else keys.swap

  def largeBytes: Double = estimator.bytes(large)

  def canBroadcast: Boolean =
    if (isSmallLeft) AsymmetricJoin.canBuildBroadcastLeft(join.joinType)
    else AsymmetricJoin.canBuildBroadcastRight(join.joinType)

  /** Whether the large side's rows that have no match make no difference, and are most of them. */
  def canFilter: Boolean = {
    val dropsUnmatched = join.joinType match {
      case _: InnerLike | LeftSemi => true
      case RightOuter => !isSmallLeft
      case FullOuter => false
      case _ => isSmallLeft
    }
    dropsUnmatched && (for (few <- estimator(small); many <- estimator(large))
      yield few.share(smallKeys, many, largeKeys)).exists(_ < AsymmetricJoin.MaxMatched)
  }
}

private[joins] object AsymmetricJoin extends JoinSelectionHelper {
  private val MaxMatched = 0.3

  def apply(
      plan: LogicalPlan,
      estimator: Estimator,
      limits: BroadcastPolicy): Option[AsymmetricJoin] =
    plan match {
      case join @ ExtractEquiJoinKeys(_, leftKeys, rightKeys, _, _, left, right, hint)
          if !isHinted(hint) && !join.isStreaming && limits.isShuffled(join) &&
            leftKeys.forall(key => Shim.isBinaryStable(key.dataType)) =>
        val isSmallLeft = estimator.bytes(left) < estimator.bytes(right)
        Some(new AsymmetricJoin(join, isSmallLeft, (leftKeys, rightKeys), estimator))
          .filter(sides => isUnread(sides.large) && sides.largeBytes > limits.ofSpark)
      case _ => None
    }

  /** AQE advises against a broadcast of few partitions, where both sides have been shuffled. */
  private def isHinted(hint: JoinHint) =
    (hint.leftHint ++ hint.rightHint).flatMap(_.strategy).exists(_ != NO_BROADCAST_HASH)

  /** A bucketed table may need no shuffle anyway. */
  private def isUnread(side: LogicalPlan) = !side.isInstanceOf[LogicalQueryStage] && !side.exists {
    case table: LogicalRelation =>
      Some(table.relation)
        .collect { case files: HadoopFsRelation => files }
        .exists(_.bucketSpec.nonEmpty)
    case _ => false
  }
}
