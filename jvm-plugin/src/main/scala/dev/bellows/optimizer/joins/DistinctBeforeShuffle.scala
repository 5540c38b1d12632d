package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.plans.LeftExistence
import org.apache.spark.sql.catalyst.plans.logical.Join
import org.apache.spark.sql.execution.{SortExec, SparkPlan}
import org.apache.spark.sql.execution.aggregate.HashAggregateExec
import org.apache.spark.sql.execution.exchange.{ENSURE_REQUIREMENTS, ShuffleExchangeExec}
import org.apache.spark.sql.execution.joins.ShuffledJoin

import dev.bellows.analysis.{MarkObserved, Visibility}
import dev.bellows.catalyst.EqualValues
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.Estimator

/**
 * Removes each task's duplicate rows before they are shuffled to the right side of a semi, anti or
 * existence join, which only tests whether a match exists.
 * {{{
 *   SortMergeJoin LeftSemi          SortMergeJoin LeftSemi
 *     a                               a
 *     Sort                    =>      Sort
 *       Exchange                        Exchange
 *         b                               HashAggregate by all columns
 *                                           b
 * }}}
 * The rule would be unsound if the join condition could tell two equal rows apart, as it can if it
 * is non-deterministic, or if the rows hold `0.0` and `-0.0`.
 */
private[bellows] object DistinctBeforeShuffle
    extends OptimizerRule[SparkPlan](
      "Drops repeated rows before they are shuffled to a semi or anti join.") {

  /** The rule applies only if less than this fraction of the rows is estimated to be distinct. */
  private val MaxDistinctFraction = 0.5

  override protected def rewrite(plan: SparkPlan): SparkPlan = {
    val estimator = new Estimator
    plan.transformUp {
      // AQE may broadcast the side once it has shrunk, which changes the join's partitioning. So
      // the rule skips a join whose declared partitioning must hold.
      case join: ShuffledJoin
          if hasManyDuplicates(join, estimator) && MarkObserved
            .lookup(join)
            .placement < Visibility.Declared =>
        join.withNewChildren(Seq(join.left, deduplicated(join.right)))
    }
  }

  private def hasManyDuplicates(join: ShuffledJoin, estimator: Estimator): Boolean =
    LeftExistence.unapply(join.joinType).isDefined && join.logicalLink.exists {
      case Join(_, right, _, condition, _) =>
        !right.isStreaming && right.output.nonEmpty && condition.forall(_.deterministic) &&
        right.output.forall(column => EqualValues.areIdentical(column.dataType)) &&
        new BroadcastPolicy(conf).hasLargeInput(right) &&
        estimator(right).exists(estimate =>
          estimate.groupCount(right.output) < MaxDistinctFraction * estimate.rows)
      case _ => false
    }

  private def deduplicated(side: SparkPlan): SparkPlan = side match {
    case _: SortExec => side.mapChildren(deduplicated)
    case shuffle: ShuffleExchangeExec if shuffle.shuffleOrigin == ENSURE_REQUIREMENTS =>
      // A partial aggregate that groups by every column, and has no aggregate functions.
      shuffle.mapChildren(rows =>
        HashAggregateExec(None, false, None, rows.output.distinct, Nil, Nil, 0, rows.output, rows))
    case _ => side
  }
}
