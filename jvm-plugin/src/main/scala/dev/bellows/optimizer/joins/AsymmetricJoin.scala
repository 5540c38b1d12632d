package dev.bellows.optimizer.joins

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.catalyst.optimizer.JoinSelectionHelper
import org.apache.spark.sql.catalyst.planning.ExtractEquiJoinKeys
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.adaptive.LogicalQueryStage
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}

import dev.bellows.optimizer.stats.Estimator

/**
 * An equi-join that Spark would shuffle, seen as a small side and a large side.
 *
 * @param keys
 *   the left and the right join keys
 */
private[joins] final class AsymmetricJoin private (
    val join: Join,
    val isSmallLeft: Boolean,
    keys: (Seq[Expression], Seq[Expression]),
    estimator: Estimator) {
  val (small, large) = if (isSmallLeft) (join.left, join.right) else (join.right, join.left)
  val (smallKeys, largeKeys) = if (isSmallLeft) keys else keys.swap

  def largeBytes: Double = estimator.bytes(large)

  /** Whether the join type allows the small side to be broadcast. */
  def canBroadcast: Boolean =
    if (isSmallLeft) AsymmetricJoin.canBuildBroadcastLeft(join.joinType)
    else AsymmetricJoin.canBuildBroadcastRight(join.joinType)

  /**
   * Whether it is both sound and worthwhile to filter the large side by the small side's keys. The
   * join must drop the large side's unmatched rows, and most of its rows must be unmatched.
   */
  def canFilter: Boolean =
    KeyFilter.dropsUnmatched(join.joinType, isLeft = !isSmallLeft) && estimator
      .matchedFraction(small, smallKeys, large, largeKeys)
      .exists(_ < AsymmetricJoin.MaxMatchedFraction)
}

private[joins] object AsymmetricJoin extends JoinSelectionHelper {

  /** Filtering is worth it only if less than this fraction of the large side has a match. */
  val MaxMatchedFraction = 0.3

  /**
   * Tells the sides apart by their estimates. The large side must not have been shuffled yet, so
   * that a rule can still avoid or shrink its shuffle.
   */
  def apply(
      plan: LogicalPlan,
      estimator: Estimator,
      policy: BroadcastPolicy): Option[AsymmetricJoin] =
    bothWays(plan, estimator, policy)
      .find(sides =>
        sides.isSmallLeft == (estimator.bytes(sides.join.left) < estimator.bytes(sides.join.right)))
      .filter(sides => awaitsShuffle(sides.large) && sides.largeBytes > policy.sparkThreshold)

  /** The join with its right side as the small one, and then with its left side. */
  def bothWays(
      plan: LogicalPlan,
      estimator: Estimator,
      policy: BroadcastPolicy): Seq[AsymmetricJoin] =
    plan match {
      case join @ ExtractEquiJoinKeys(_, leftKeys, rightKeys, _, _, _, _, hint)
          if !isHinted(hint) && !join.isStreaming && policy.isShuffled(join) &&
            leftKeys.forall(key => Shim.isBinaryStable(key.dataType)) =>
        Seq(false, true).map(new AsymmetricJoin(join, _, (leftKeys, rightKeys), estimator))
      case _ => Nil
    }

  /**
   * Whether a hint has chosen the join's strategy. `NO_BROADCAST_HASH` does not count. AQE adds it
   * to a side with few non-empty partitions, and that advice assumes both sides have been shuffled.
   */
  def isHinted(hint: JoinHint) =
    (hint.leftHint ++ hint.rightHint).flatMap(_.strategy).exists(_ != NO_BROADCAST_HASH)

  /** Whether a side has yet to be shuffled. A side with a bucketed table may need no shuffle. */
  private def awaitsShuffle(side: LogicalPlan) =
    !side.isInstanceOf[LogicalQueryStage] && !side.exists {
      case table: LogicalRelation =>
        Some(table.relation)
          .collect { case files: HadoopFsRelation => files }
          .exists(_.bucketSpec.nonEmpty)
      case _ => false
    }
}
