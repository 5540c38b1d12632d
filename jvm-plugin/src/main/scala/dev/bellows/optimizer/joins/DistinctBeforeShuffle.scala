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
 * Drops a task's repeated rows before they are shuffled to a join that only asks for a match.
 * {{{
 *   SemiJoin(a, Exchange(b))  =>  SemiJoin(a, Exchange(partial distinct <- b))
 * }}}
 * It is unsound if the condition can tell two equal rows apart.
 */
private[bellows] object DistinctBeforeShuffle
    extends OptimizerRule[SparkPlan](
      "Drops repeated rows before they are shuffled to a semi or anti join.") {

  private val MaxDistinct = 0.5

  override protected def rewrite(plan: SparkPlan): SparkPlan = {
    val estimator = new Estimator
    plan.transformUp {
      // A smaller side may be broadcast, and the join then has other partitions.
      case join: ShuffledJoin
          if repeats(join, estimator) && MarkObserved.of(join).placement < Visibility.Declared =>
        join.withNewChildren(Seq(join.left, distinct(join.right)))
    }
  }

  private def repeats(join: ShuffledJoin, estimator: Estimator): Boolean =
    LeftExistence.unapply(join.joinType).isDefined && join.logicalLink.exists {
      case Join(_, right, _, condition, _) =>
        !right.isStreaming && right.output.nonEmpty && condition.forall(_.deterministic) &&
        right.output.forall(column => EqualValues.areIdentical(column.dataType)) &&
        new BroadcastPolicy(conf).mayShuffle(right) &&
        estimator(right).exists(own => own.groups(right.output) < MaxDistinct * own.rows)
      case _ => false
    }

  private def distinct(side: SparkPlan): SparkPlan = side match {
    case _: SortExec => side.mapChildren(distinct)
    case shuffle: ShuffleExchangeExec if shuffle.shuffleOrigin == ENSURE_REQUIREMENTS =>
      shuffle.mapChildren(rows =>
        HashAggregateExec(None, false, None, rows.output.distinct, Nil, Nil, 0, rows.output, rows))
    case _ => side
  }
}
